"""Finding the rank and the cores."""

import math
import socket
import subprocess
import sys

import pytest

from stoker import Loader, StokerError, from_arrays
from stoker.devices import cpus, ranks

DATA = from_arrays(x=range(8))
JOBS = {
    "torch": "import torch.distributed as d; "
    "d.init_process_group('gloo', 'tcp://127.0.0.1:{port}', rank={rank}, world_size=2)",
    "jax": "import jax; jax.distributed.initialize('127.0.0.1:{port}', 2, {rank}, "
    "coordinator_bind_address='127.0.0.1:{port}', cluster_detection_method='deactivate')",
}


@pytest.mark.parametrize("framework", JOBS)
def test_ranks_are_found_at_first_use_from_a_real_job(framework, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program = (
        f"import stoker; loader = stoker.Loader(stoker.from_arrays(x=range(8)), 2, fields='x', to={framework!r})\n"
        f"{JOBS[framework]}\n"
        "print([(type(x).__module__[:3], x.tolist()) for x in loader])"
    )
    commands = [[sys.executable, "-c", program.format(port=port, rank=rank)] for rank in (0, 1)]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    try:
        printed = [run.communicate(timeout=180)[0].splitlines()[-1] for run in runs]
    finally:
        for run in runs:
            run.kill()

    name = framework[:3]
    assert printed == [str([(name, [0, 1]), (name, [4, 5])]), str([(name, [2, 3]), (name, [6, 7])])]


def test_torchruns_variables_shard_unless_the_world_size_is_one(monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "4")

    assert Loader(DATA, 2, fields="x").batch(0, 0).tolist() == [6, 7]
    assert Loader(DATA, 2, fields="x", world_size=1).batch(0, 0).tolist() == [0, 1]


@pytest.mark.parametrize("others", [{}, {"LOCAL_RANK": "0", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}])
def test_variables_left_in_the_shell_of_a_lone_script_lose_no_rows(others, monkeypatch):
    for name, value in {"RANK": "0", "WORLD_SIZE": "4", **others}.items():
        monkeypatch.setenv(name, value)

    for use in (list, lambda loader: loader.batch(0, 0)):
        with pytest.raises(StokerError, match=r"(?s)RANK=0 and WORLD_SIZE=4.*unset those"):
            use(Loader(DATA, 2))
    assert len(list(Loader(DATA, 2, world_size=1))) == 4
    assert len(list(Loader(DATA, 2, rank=0, world_size=4))) == len(Loader(DATA, 2)) == 1


def test_a_job_that_starts_or_ends_after_the_first_use_is_noticed(monkeypatch):
    loader = Loader(DATA, 2, fields="x")
    assert len(loader) == 4
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    batches = iter(loader)

    assert (next(batches).tolist(), len(loader)) == ([2, 3], 2)
    monkeypatch.delenv("WORLD_SIZE")
    assert (loader.state_dict()["position"], loader.state_dict()["batch_size"]) == (4, 4)
    assert (loader.world_size, len(loader)) == (1, 4)


def test_slurms_variables_choose_the_gpu_but_do_not_shard(monkeypatch):
    for name, value in {"SLURM_PROCID": "5", "SLURM_NTASKS": "8", "SLURM_LOCALID": "1"}.items():
        monkeypatch.setenv(name, value)

    assert (Loader(DATA).world_size, ranks.local_rank()) == (1, 1)


@pytest.mark.parametrize(("address", "count"), [("127.0.0.1", 4), ("head-node", 1)])
def test_a_job_that_meets_on_loopback_is_all_on_this_machine(monkeypatch, address, count):
    for name, value in {"RANK": "0", "WORLD_SIZE": "4", "MASTER_ADDR": address}.items():
        monkeypatch.setenv(name, value)

    assert ranks.ranks_on_this_machine() == count


def test_empty_variables_are_no_job(monkeypatch):
    for name in ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        monkeypatch.setenv(name, "")

    assert len(list(Loader(DATA.map(dict), 2))) == 4


def test_a_rank_that_cannot_be_known_or_cannot_exist_is_refused():
    with pytest.raises(StokerError, match="needs rank="):
        len(Loader(DATA, world_size=2))
    with pytest.raises(ValueError, match="from 0 to 1"):
        len(Loader(DATA, rank=2, world_size=2))


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, math.inf),
        ({"cpu.max": "max 100000"}, math.inf),
        ({"jobs/cpu.max": "150000 100000", "jobs/mine/cpu.max": "400000 100000"}, 1.5),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
    ],
)
def test_the_tightest_quota_of_the_control_groups_holds(tmp_path, files, cores):
    for name, text in {**files, "membership": "0::/jobs/mine\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert cpus.cgroup_quota(tmp_path, tmp_path / "membership") == cores


def test_ranks_on_one_machine_share_its_cores(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cpus, "cgroup_quota", lambda: 24)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "8")

    assert cpus.cpu_share() == 3


@pytest.mark.parametrize("name", ["RANK", "WORLD_SIZE"])
def test_a_variable_that_is_no_number_is_named(name, monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv(name, "$SLURM_PROCID")

    with pytest.raises(StokerError, match=f"{name} must be a whole number"):
        ranks.find_rank(None, None)
