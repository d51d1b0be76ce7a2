"""A rank's share of the cores, on pretended machines."""

import math
import os
import subprocess
import sys

import pytest

from stoker.devices import cpus


@pytest.mark.parametrize(
    ("own", "launchers", "quota", "share"),
    [
        pytest.param(range(64), range(64), math.inf, 8, id="unbound"),
        pytest.param(range(8, 16), range(64), math.inf, 8, id="bound to its own cores"),
        pytest.param(range(4), range(64), math.inf, 4, id="bound to fewer"),
        pytest.param(range(32), range(64), math.inf, 8, id="bound to a socket with three others"),
        pytest.param(range(16), range(16), math.inf, 2, id="all in one container"),
        pytest.param(range(8), range(64), 24, 3, id="bound, under one quota"),
    ],
)
def test_each_of_eight_ranks_gets_its_part_of_64_cores(monkeypatch, own, launchers, quota, share):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(own), raising=False)
    monkeypatch.setattr(cpus, "launchers_cores", lambda: set(launchers))
    monkeypatch.setattr(cpus, "cgroup_quota", lambda: quota)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "8")

    assert cpus.cpu_share() == share


def test_a_bound_process_sees_its_launchers_cores():
    cores = os.sched_getaffinity(0)
    program = f"import os; os.sched_setaffinity(0, [{min(cores)}]); from stoker.devices import cpus; "

    printed = subprocess.check_output([sys.executable, "-c", program + "print(sorted(cpus.launchers_cores()))"])

    assert printed.decode().strip() == str(sorted(cores))


@pytest.mark.parametrize("mount", ["cpu", "cpu,cpuacct"])
@pytest.mark.parametrize(
    ("quotas", "cores"),
    [
        ({"": -1, "my jobs": -1, "my jobs/7": 250_000}, 5),
        ({"": -1, "my jobs": 75_000, "my jobs/7": -1, "others": 50_000}, 1.5),
        pytest.param({"": 100_000}, 2, id="a container sees its group as the root"),
        ({"": -1, "my jobs/7": -1}, math.inf),
    ],
)
def test_the_tightest_quota_of_nested_groups_of_version_1_holds(tmp_path, mount, quotas, cores):
    for group, quota in quotas.items():
        (folder := tmp_path / mount / group).mkdir(parents=True)
        (folder / "cpu.cfs_quota_us").write_text(f"{quota}\n")
        (folder / "cpu.cfs_period_us").write_text("50000\n")
    (tmp_path / "membership").write_text("5:cpuset:/others\n4:cpu,cpuacct:/my jobs/7\n3:memory:/others\n0::/\n")

    assert cpus.cgroup_quota(tmp_path, tmp_path / "membership") == cores
