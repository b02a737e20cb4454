"""CSV tables of classes, as datasets ship them and as people save them."""

import numpy as np
import pytest

import segscore
from tests.helpers.masks import save

NAMES = ("sky", "forêt", "road")
COLORS = {(0, 0, 0): 0, (0, 128, 0): 1, (128, 64, 255): 2}
CLEAN = "name,r,g,b\nsky,0,0,0\nforêt,0,128,0\nroad,128,64,255\n"


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return tmp_path / "table.csv"

    return write


@pytest.fixture
def read(table):
    return lambda text: segscore.preset(table(text), truth="raw")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";") + ";;;\n",
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "Classes of 2024,,,\n\n" + CLEAN.replace("\n", ",\n"),
        "# my classes, in order\n# " + CLEAN + "#end",
        CLEAN.partition("\n")[2],
        CLEAN.replace("name,r,g,b", "Nom,Rouge,Vert,Bleu"),
        "Blue,Green,Red,Alpha,Class Name\n0,0,0,255,sky\n0,128,0,255,forêt\n255,64,128,255,road",
        ",name,r,g,b\n0,sky,0.0,0,0\n1,forêt,0.0,128,0\n2,road,128.0,64,255",
        "class,name,hex,notes\n2,road,8040FF,paved\n0,sky,000000\n1,forêt,008000,",
        'label, colour\nsky, "(0, 0, 0)"\nforêt, "[0,128,0]"\nroad, "rgb(128, 64, 255)"',
        "sky;0,0,0\nforêt;0,128,0\nroad;128,64,255",
        "#000000,sky\n#008000,forêt\n#8040ff,road",
        "0 0 0\tsky\n0 128 0\t\tforêt\n128 64 255\troad",
        "0,sky,0,0,0\n1,forêt,0,128,0\n2,road,128,64,255",
    ],
)
def test_the_same_colours_in_any_form(read, text):
    labels = read(text)
    assert (labels.names, dict(labels.colors), dict(labels.truth_map)) == (NAMES, COLORS, {0: 0, 1: 1, 2: 2})


@pytest.mark.parametrize(
    "text",
    [
        "Pixel Value, Class\n0, sky\n10, forêt\n80, road",
        "class_name;class_id;pixels\nroad;80;7\nsky;0;5\nforêt;10;6",
        "0,sky\n10,forêt\n80,road",
        "0,sky\n# id, name\n10,forêt\n80,road",
        "sky\t0\nforêt\t10\nroad\t80",
        "Wert;Klasse\n0;sky\n10;forêt\n80;road",
        ",value,description\n0,0,sky\n1,10,forêt\n2,80,road",
    ],
)
def test_the_same_ids_in_any_form(read, text):
    labels = read(text)
    assert (labels.names, dict(labels.truth_map)) == (NAMES, {0: 0, 10: 1, 80: 2})


def test_a_roboflow_export(table, sides):
    save(sides["truth"] / "a_jpg.rf.0f3c_mask.png", [0, 1, 2])
    save(sides["truth"] / "a_jpg.rf.0f3c.jpg", [90, 80, 70])
    save(sides["pred"] / "a_jpg.rf.0f3c.png", [0, 1, 1])
    counts = segscore.evaluate(**sides, labels=table("Pixel Value, Class\n0, background\n1, leaf\n2, spot"))
    assert counts.scores().miou == 0.5


def test_void_among_the_colours_keeps_the_ids_of_later_rows(table, count):
    path = table("name,r,g,b\nCar,64,0,128\nRoad,128,64,128\nVoid,0,0,0\nWall,64,192,0\n")
    truth = np.array([[(64, 0, 128), (128, 64, 128), (0, 0, 0), (64, 192, 0)]], np.uint8)
    for pred in (truth, [0, 1, 0, 3]):
        counts = count(truth, pred, labels=path)
        assert (counts.labels.names, counts.matrix.tolist()) == (("Car", "Road", "Wall"), np.eye(3).tolist())


def test_unknown_is_a_class_unless_it_is_ignored(table, count):
    path = table("name,r,g,b\nurban_land,0,255,255\nwater,0,0,255\nunknown,0,0,0\n")
    truth = np.array([[(0, 255, 255), (0, 0, 255), (0, 0, 0)]], np.uint8)
    assert count(truth, [0, 1, 1], labels=path).scores().miou == 0.5
    assert count(truth, [0, 1, 1], labels=path, ignore=2).scores().miou == 1


@pytest.mark.parametrize("void", ["255,unlabeled", "-1,Unknown", "3,ignore", "9,No Data", "255,void"])
def test_rows_that_are_void(read, void):
    labels = read(f"0,background\n1,a\n2,b\n{void}")
    assert (len(labels), labels.truth_map[int(void.partition(",")[0])]) == (3, None)


@pytest.mark.parametrize("text", ["0,void\n1,solid", "0,background\n1,solder\n2,void"])
def test_a_void_that_may_be_a_pore(read, text):
    with pytest.raises(ValueError, match="rename it to 'voids' if it is a class, and to 'ignore' if not"):
        read(text)
    assert "voids" in read(text.replace("void", "voids")).names
    assert len(read(text.replace("void", "ignore") + "\n3,crack")) == text.count("\n") + 1


@pytest.mark.parametrize("text", ["1,a\n2,b\n3,c", "0,void\n1,a\n2,b\n3,c"])
def test_ids_from_one_leave_the_predictions_open(table, count, text):
    with pytest.raises(ValueError, match="pred_ids="):
        count([1, 2, 3], [1, 2, 2], labels=table(text))
    assert count([1, 2, 3], [0, 1, 2], labels=table(text), pred_ids="index").scores().miou == 1
    assert count([1, 2, 3], [1, 2, 3], labels=table(text), pred_ids="raw").scores().miou == 1


def test_a_zero_that_is_not_listed_is_not_guessed(table, count):
    with pytest.raises(ValueError, match="holds the value 0"):
        count([0, 1, 2], [1, 1, 2], labels=table("1,a\n2,b"), pred_ids="raw")


@pytest.mark.parametrize(
    ("text", "message", "mended"),
    [
        ("a,0,1,2,3\nb,1,4,5,6", "not clear what its columns hold", "name,id,r,g,b\na,0,1,2,3\nb,1,4,5,6"),
        ("name,id,trainId\na,7,0\nb,8,1", "'id', 'trainId' hold different ids", "name,trainId\na,0\nb,1"),
        ("nr,name,hex\n1,a,#000000\n2,b,#0000ff", "'nr', may hold", "id,name,hex\n1,a,#000000\n2,b,#0000ff"),
        ("name,count\na,7\nb,12", "'count', may hold the ids", "name,id,count\na,0,7\nb,1,12"),
        ("pixels,class\n2,a\n1,b", "'pixels', may hold the ids", "id,class\n0,a\n1,b"),
        ("Klasse;Anzahl\na;7\nb;12", "'Anzahl', may hold the ids", "Klasse;Nr\na;0\nb;1"),
        ("name,train,val,test\na,9,2,3\nb,8,1,2", "may hold a colour", "name,r,g,b\na,9,2,3\nb,8,1,2"),
        ("id,de,en\n0,x,a\n1,y,b", "known to hold the names", "id,de,name\n0,x,a\n1,y,b"),
        ("id,name\n0,a\n1,b, c", "line 3 has 3 cells.*quotes", 'id,name\n0,a\n1,"b, c"'),
        ("0,a\n1,a\n2,b", "'a' is listed twice", "0,a,#000000\n0,a,#000001\n2,b,#0000ff"),
        ("0,a,#000000\n1,b,#000000", "'a' and 'b' have the same colour", "0,a\n1,b"),
        ("id,name\n0,a\n1,b\n2,#c", "line 4: '#c' could be a name or a comment", "0,a\n1,b\n# 2,c"),
        ("a\nb", "one column", "0,a\n1,b"),
        ("1,b", "only the class 'b'.*the background too", "0,a\n1,b"),
    ],
)
def test_an_ambiguous_table_and_its_remedy(read, text, message, mended):
    with pytest.raises(ValueError, match=rf"table\.csv: .*{message}"):
        read(text)
    assert read(mended).names in (("a", "b"), ("a", "b, c"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no class"),
        ("name,r,g,b\n", "lists no class"),
        ("id,name\n#REF!,a\n1,b\n2,c", "line 2: an id must be a whole number, not '#REF!'"),
        ("id,name\n0,a\n1.5,b\n2,c", "line 3: an id must be a whole number"),
        ("id,name\n0,a\n0,b", "id 0 is given to both 'a' and 'b'"),
        ("id,name\n0,a\n1,", "line 3: the name is missing"),
        ('id,name\n0,"a\n1,b', "close its quotes"),
        ("#00000,a\n#008000,b\n#8040ff,c", "line 1: a colour is"),
        ("name,hex\na,0\nb,8000", "line 2: a colour is"),
        (CLEAN.replace("128,0\n", "0.5,0\n"), "line 3: a colour is"),
        (CLEAN.replace("255", "256"), "line 4: a colour is"),
        (CLEAN.replace(",0,0,0", ""), "line 2: 'sky' has no colour"),
    ],
)
def test_a_mistake_in_a_table(read, text, message):
    with pytest.raises(ValueError, match=rf"table\.csv: .*{message}"):
        read(text)


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "table.csv").write_text(CLEAN, "cp1252")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        segscore.preset(tmp_path / "table.csv", truth="raw")
