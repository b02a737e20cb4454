"""What a race measured: as a row of Markdown, and as JSON."""

import json
from typing import NamedTuple


class Result(NamedTuple):
    name: str
    value: float
    rivals: dict
    targets: dict
    unit: str = "s"

    @property
    def fastest(self):
        """The name of the fastest rival, if there is any."""
        return min(self.rivals.keys() - {"ceiling"}, key=self.rivals.get, default=None)

    def ratio(self, rival):
        """How many times longer the rival takes. For the ceiling, that is the share of it that we reach."""
        return self.rivals[self.fastest if rival == "fastest" else rival] / self.value

    def margins(self):
        """For each target, a number that is at least 1 if it is met."""
        return {
            rival: wanted / max(self.value, 1e-12) if rival == "at most" else self.ratio(rival) / wanted
            for rival, wanted in self.targets.items()
        }


def _quantity(value, unit):
    if unit == "s" and value < 1:
        value, unit = (value * 1e3, "ms") if value >= 1e-3 else (value * 1e6, "µs")
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def ratio_text(rival, value):
    return f"{value:.0%}" if rival == "ceiling" else f"{value:,.0f}x" if value >= 100 else f"{value:.3g}x"


def _change(result, before):
    """The time against that of the baseline.

    A busier machine slows the rivals too, so theirs is beside it.
    """
    if before is None or not before.value:
        return "new"
    common = sorted(result.rivals.keys() & before.rivals.keys(), key=result.rivals.get)
    theirs = [f" ({name}: {result.rivals[name] / before.rivals[name] - 1:+.0%})" for name in common[:1]]
    return f"{result.value / before.value - 1:+.0%}" + "".join(theirs)


def heading(baseline=None):
    titles = ["workload", "segscore", "of ceiling", "against", "target"]
    titles += [] if baseline is None else ["since the baseline"]
    return f"| {' | '.join(titles)} |\n" + "|---" * len(titles) + "|"


def row(result, baseline=None):
    ceiling = ratio_text("ceiling", result.ratio("ceiling")) if "ceiling" in result.rivals else ""
    rivals = sorted((name for name in result.rivals if name != "ceiling"), key=result.ratio)
    targets = [
        (
            f"at most {_quantity(wanted, result.unit)}"
            if name == "at most"
            else f"{ratio_text(name, wanted)} {name}"
        )
        + (" **missed**" if result.margins()[name] < 1 else "")
        for name, wanted in result.targets.items()
    ]
    ratios = ", ".join(f"{ratio_text(name, result.ratio(name))} {name}" for name in rivals)
    cells = [result.name, _quantity(result.value, result.unit), ceiling, ratios, ", ".join(targets)]
    cells += [] if baseline is None else [_change(result, baseline.get(result.name))]
    return f"| {' | '.join(cells)} |"


def save(results, path):
    path.write_text(json.dumps([result._asdict() for result in results], indent=1), encoding="utf-8")


def load(path):
    """The results that `save` wrote, by name."""
    try:
        return {each["name"]: Result(**each) for each in json.loads(path.read_bytes())}
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{path} is not a file that --save wrote") from None
