"""The pytest plugin that prints a table for each suite, and each row as soon as it is measured."""

import pytest

from bench.results import heading, row


class Reporter:
    """`baseline` is the results of an earlier run by name, or None. `worst` rows are printed again last."""

    def __init__(self, baseline, worst):
        self.baseline, self.worst = baseline, worst
        self.results, self.suite = [], None

    def pytest_sessionstart(self, session):
        self.write = session.config.get_terminal_writer().line

    def pytest_report_teststatus(self, report):
        """No dots between the rows."""
        counts = report.when == "call" or not report.passed
        return report.outcome if counts else "", "", ""

    def pytest_runtest_logreport(self, report):
        if report.when != "call" and report.passed:
            return
        suite = report.fspath.rpartition("test_")[2].removesuffix(".py")
        if suite != self.suite:
            self.suite = suite
            self.write(f"\n## {suite}\n\n{heading(self.baseline)}")
        for _, result in report.user_properties if report.when == "call" else ():
            self.results.append(result)
            self.write(row(result, self.baseline))
        if not report.passed:
            reason = report.longrepr[2] if report.skipped else "**failed**; see below"
            self.write(f"| {report.head_line} | {reason} |")
        print(end="", flush=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_terminal_summary(self):
        with_targets = [result for result in self.results if result.targets]
        if self.worst:
            self.write(f"\n## The {self.worst} furthest from their targets\n\n{heading(self.baseline)}")
            for result in sorted(with_targets, key=lambda each: min(each.margins().values()))[: self.worst]:
                self.write(row(result, self.baseline))
        margins = [margin for result in with_targets for margin in result.margins().values()]
        self.write(f"\n{sum(margin >= 1 for margin in margins)} of {len(margins)} targets met")
