"""The number of cores that a container allows."""

import os

import pytest

from segscore.support import threads
from segscore.support.cores import cpu_quota


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/pod/box", {"pod/cpu.max": "50000 100000", "pod/box/cpu.max": "400000 100000"}, 1),
        ("3:memory:/a\n2:cpu,cpuacct:/docker/a", {"cpu,cpuacct/cpu.cfs_quota_us": "300000"}, 3),
        ("2:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, None),
    ],
)
def test_the_quota_of_a_container(tmp_path, groups, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {
        "proc/self/cgroup": groups,
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
        **files,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(str(tmp_path)) == cores


def test_the_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("segscore.support.cores.cpu_quota", lambda: 3)
    assert threads.get_num_threads() == 3
