"""The choices of `variant.tune` against the ones that it rejects."""

import pytest

import segscore
from bench.cuda import ceiling, device_logits, device_masks, torch, wait
from segscore.backends.cuda import engine, launch, runtime, variant
from segscore.files.synthetic import void_for

# One atomic per distinct cell in a warp, which exists only here.
LITERAL = "if (amount) add(cell, 1);"
MATCHED = """u32 peers = __match_any_sync(~0u, cell);
             if (__ffs(peers) - 1 == threadIdx.x % 32) add(cell, __popc(peers));"""


@pytest.fixture
def compare(race, monkeypatch):
    def source(macros):
        assert LITERAL in variant.source(macros)
        return variant.source(macros).replace(LITERAL, MATCHED if "MATCH" in macros else LITERAL)

    monkeypatch.setattr(runtime, "source", source)

    def run(name, classes, variants, **inputs):
        def contender(match=False, **changes):
            counts, launches = segscore.ConfusionMatrix(classes, ignore=void_for(classes)), []

            def plan_launch(plan, limits, constant):
                if not launches:
                    made = launch.plan_launch(
                        plan, limits, constant, variant.tune(plan, limits)._replace(**changes)
                    )
                    launches.append(made._replace(macros=made.macros + "// MATCH\n" * match))
                return launches[0]

            def update():
                monkeypatch.setattr(engine, "plan_launch", plan_launch)
                counts.update(**inputs)

            update()
            return update, counts.matrix

        (ours, wanted), rivals = contender(), {}
        for title, changes in variants.items():
            rivals[title], matrix = contender(**changes)
            assert torch.equal(matrix, wanted), title
        race(name, ours, {"ceiling": ceiling(*inputs.values()), **rivals}, rounds=5, wait=wait)

    return run


@pytest.mark.parametrize("kind", ["scenes", "constant", "noise"])
@pytest.mark.parametrize("classes", [19, 150, 847])
def test_counter(compare, classes, kind):
    truth, pred = device_masks(kind, classes, 128)
    variants = {"match_any": {"match": True, "merge": False}, "one load in flight": {"depth": 1}}
    if classes < 200:
        variants |= {"merged runs": {"merge": True}, "hashed bins": {"dense": False, "merge": True}}
    else:
        variants |= {"literal ones": {"merge": False}}
    compare(f"counter: {kind}, {classes} classes", classes, variants, truth=truth, pred=pred)


@pytest.mark.parametrize(
    ("classes", "images", "lanes"), [(19, 8, (1, 2)), (150, 2, (4, 16)), (847, 1, (8, 16))]
)
def test_channels_last(compare, classes, images, lanes):
    logits = device_logits("noisy", classes, images, torch.bfloat16).contiguous(
        memory_format=torch.channels_last
    )
    variants = {f"{n} lanes": {"lanes": n, "blocks": 1} for n in lanes}
    truth = device_masks("scenes", classes, images)[0]
    compare(f"bfloat16, {classes} classes last", classes, variants, truth=truth, logits=logits)
