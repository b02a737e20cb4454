"""A bar for each race: how many times as long its fastest rival takes."""

import matplotlib
from matplotlib.figure import Figure

from bench.results import ratio_text


def draw(results, path):
    races = [result for result in results if result.fastest]
    leads = [race.ratio("fastest") for race in races]
    figure = Figure(figsize=(9, 0.8 + 0.32 * len(races)), layout="constrained")
    ax = figure.subplots()
    # Bars start at a tie, and a loss points the other way.
    ax.barh(range(len(races)), [lead - 1 for lead in leads], left=1, height=0.6, color="#2a6fbb")
    for place, (race, lead) in enumerate(zip(races, leads, strict=True)):
        text = f"{ratio_text('fastest', lead)} {race.fastest}"
        ax.annotate(text, (max(lead, 1), place), (4, 0), textcoords="offset points", va="center")
    ax.set_yticks(range(len(races)), [race.name for race in races])
    ax.set(xscale="log", xlim=(min([1, *leads]), 12 * max([1, *leads])), ylim=(len(races) - 0.5, -0.5))
    ax.set_xlabel("times as fast as the fastest rival")
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
