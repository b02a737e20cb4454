"""Measured ratios as a Markdown table."""

from typing import NamedTuple


class Result(NamedTuple):
    name: str
    value: float
    rivals: dict
    targets: dict
    unit: str = "s"

    def ratio(self, rival):
        """How many times longer the rival takes. For the ceiling, that is the share of it that we reach."""
        if rival == "fastest":
            return min(seconds for name, seconds in self.rivals.items() if name != "ceiling") / self.value
        return self.rivals[rival] / self.value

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


def _ratio(rival, value):
    return f"{value:.0%}" if rival == "ceiling" else f"{value:,.0f}x" if value >= 100 else f"{value:.3g}x"


def _row(result):
    ceiling = _ratio("ceiling", result.ratio("ceiling")) if "ceiling" in result.rivals else ""
    rivals = sorted((name for name in result.rivals if name != "ceiling"), key=result.ratio)
    targets = [
        (
            f"at most {_quantity(wanted, result.unit)}"
            if name == "at most"
            else f"{_ratio(name, wanted)} {name}"
        )
        + (" **missed**" if result.margins()[name] < 1 else "")
        for name, wanted in result.targets.items()
    ]
    ratios = ", ".join(f"{_ratio(name, result.ratio(name))} {name}" for name in rivals)
    cells = result.name, _quantity(result.value, result.unit), ceiling, ratios, ", ".join(targets)
    return f"| {' | '.join(cells)} |"


def markdown(results, worst=0):
    if worst:
        results = sorted(results, key=lambda result: min(result.margins().values(), default=1e9))[:worst]
    return "\n".join(
        ["| workload | segscore | of ceiling | against | target |", "|---" * 5 + "|", *map(_row, results)]
    )
