"""A real Ray cluster on loopback. It runs in a process of its own, whose program is the end of this file."""

import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from unittest import mock

import pytest

from stoker import Loader, StokerError, from_arrays
from tests.docs.test_pages import blocks
from tests.faults.strains import STRAINS, STRAINS_APART, STRAINS_OF_PROCESSES
from tests.loading.executors.promises import PROMISES
from tests.samples import assert_same

LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "OMP_NUM_THREADS": "1"}
# Otherwise a call made while there is no cluster would start one.
LOOPBACK["RAY_ENABLE_AUTO_CONNECT"] = "0"


def a_node_is_lost_in_the_middle_of_an_epoch(cluster, node):
    def step(sample, rng):
        import ray

        time.sleep(0.01)
        return {"u": rng.random(), "node": ray.get_runtime_context().get_node_id()}

    data = from_arrays(i=range(160)).map(step, random=True)
    local = Loader(from_arrays(i=range(160)).map(lambda s, rng: {"u": rng.random()}, random=True), 2, shuffle=True)
    batches, lost_at = [], None

    for batch in Loader(data, 2, shuffle=True, executor="ray"):
        batches.append(batch)
        if lost_at is None and node.node_id in batch["node"] and len(batches) > 4:
            lost_at = len(batches)
            cluster.remove_node(node, allow_graceful=False)

    assert lost_at < 70
    nodes = [batch.pop("node")[0] for batch in batches]
    assert nodes[-1] != node.node_id
    assert_same(batches, list(local))


def the_code_on_the_workers_page_runs():
    page, names = Path("docs/training/workers.md"), {}
    # This process has joined the cluster already.
    with mock.patch("ray.init", autospec=True):
        exec("".join(blocks(page, "python") + blocks(page, "py")), names)

    assert sum(batch["words"].sum() for batch in names["loader"]) == 48


def a_loop_that_outlives_the_cluster_starts_no_other():
    import ray

    loader = Loader(from_arrays(i=range(50)).map(dict), executor="ray", workers=1, prefetch_bytes=0)
    batches = iter(loader)
    next(batches)
    (threads,) = loader.engine.workers.running
    while threads._scheduler._busy or not threads._scheduler.started:
        time.sleep(0.01)
    ray.shutdown()

    with pytest.raises(StokerError, match="needs a cluster"):
        list(batches)


SHARED = [*PROMISES, *STRAINS, *STRAINS_APART, *STRAINS_OF_PROCESSES]
OWN = [
    the_code_on_the_workers_page_runs,
    a_node_is_lost_in_the_middle_of_an_epoch,
    a_loop_that_outlives_the_cluster_starts_no_other,
]
CHECKS = [check.__name__ for check in SHARED + OWN]


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    folder, root = tmp_path_factory.mktemp("ray"), Path(__file__).resolve().parents[3]
    command = [sys.executable, "-m", "tests.loading.executors.test_ray", folder]
    subprocess.run(command, cwd=root, env={**os.environ, **LOOPBACK}, check=True, timeout=1500)
    return json.loads((folder / "failures.json").read_text())


@pytest.mark.parametrize("check", CHECKS)
def test_on_two_nodes(failures, check):
    assert not failures[check], failures[check]


def test_without_a_cluster_the_loader_says_how_to_join_one():
    with pytest.raises(StokerError, match=r"ray\.init"):
        list(Loader(from_arrays(i=range(2)).map(dict), executor="ray"))


def main(folder):
    import ray
    from ray.cluster_utils import Cluster

    # Ray's API server asks the clouds' metadata addresses where it runs, even with usage statistics off.
    assert ray._private.node.Node.start_api_server
    ray._private.node.Node.start_api_server = lambda *args, **kwargs: None
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 76 << 20, "resources": {"TPU": 0}}
    quick = {"health_check_period_ms": 500, "health_check_failure_threshold": 6, "health_check_initial_delay_ms": 0}
    cluster, failures = Cluster(), {}

    def run(check, *arguments):
        try:
            check(*arguments)
            failures[check.__name__] = ""
        except BaseException:
            failures[check.__name__] = traceback.format_exc()

    try:
        cluster.add_node(**node, include_dashboard=False, no_monitor=True, _system_config=quick)
        ray.init(address=cluster.address, _node_ip_address="127.0.0.1", log_to_driver=False)
        # Otherwise this process might attach itself to the node that is to be lost.
        second = cluster.add_node(**node)
        for promise in SHARED:
            (folder / promise.__name__).mkdir()
            run(promise, "ray", folder / promise.__name__)
        run(the_code_on_the_workers_page_runs)
        run(a_node_is_lost_in_the_middle_of_an_epoch, cluster, second)
        run(a_loop_that_outlives_the_cluster_starts_no_other)
    finally:
        ray.shutdown()
        cluster.shutdown()
    (folder / "failures.json").write_text(json.dumps(failures))


if __name__ == "__main__":
    # The paths of Ray's sockets have to be short, and it saves a token in the home folder.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        os.environ.update(RAY_TMPDIR=scratch, HOME=scratch)
        main(Path(sys.argv[1]))
