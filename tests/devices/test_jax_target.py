"""Handing arrays to JAX. Its devices are fixed when it starts, so the checks run in processes of their own."""

import os
import socket
import subprocess
import sys

START = """
import jax, numpy as np, pytest, stoker, sys
from jax.sharding import Mesh, NamedSharding, PartitionSpec
x = np.arange(20, dtype=np.float32).reshape(10, 2)
data = stoker.from_arrays(x=x, y=range(10), words=[[i] * (1 + i % 3) for i in range(10)]).cast(words=stoker.Sequence())
"""
ONE_PROCESS = """
tenths = stoker.from_arrays(x=np.full(8, 0.1)).map(dict)
for options in ({"workers": 0}, {"workers": 2}, {"workers": 1, "executor": "processes"}):
    with stoker.Loader(tenths, 2, fields="x", to="jax", **options) as loader:
        loop = iter(loader)
        with jax.enable_x64(True), jax.default_device(jax.devices()[1]):
            wide = [next(loop) for _ in range(2)]
        assert [(batch.tolist(), batch.device) for batch in wide] == [([0.1, 0.1], jax.devices()[1])] * 2
        assert [batch.tolist() for batch in loop] == [[float(np.float32(0.1))] * 2] * 2

thirds = stoker.from_arrays(x=np.arange(64.0)).map(lambda sample: {"x": jax.numpy.asarray(sample["x"]) / 3})
for to in ("jax", "numpy"):
    with jax.enable_x64(True):
        (batch,) = stoker.Loader(thirds, 64, fields="x", to=to, workers=3)
    np.testing.assert_allclose(batch, np.arange(64) / 3, rtol=1e-14)

place = jax.sharding.SingleDeviceSharding(jax.devices()[0])
options = {"to": "jax", "device": place, "fields": "y", "rank": 1, "world_size": 2}
with pytest.raises(stoker.StokerError, match='equal shapes.*"valid"'):
    next(iter(stoker.Loader(data.head(7), 2, **options)))
assert [y.tolist() for y in stoker.Loader(data.head(6), 2, **options)] == [[2, 3], [5]]

ids = stoker.Loader(stoker.from_arrays(id=[2**31 - 1, 2**31]), fields="id", to="jax")
assert ids.batch(0, 0).tolist() == [2**31 - 1]
with pytest.raises(stoker.SampleError, match="'id'.*JAX_ENABLE_X64"):
    ids.batch(0, 1)

for device in (jax.devices()[1], "cpu:1"):
    assert stoker.Loader(data, 4, to="jax", device=device).batch(0, 0)["x"].devices() == {jax.devices()[1]}
assert stoker.Loader(data, to="jax", device="auto").device == jax.devices()[0]
with pytest.raises(stoker.StokerError, match='no device "cpu:7".*finds'):
    stoker.Loader(data, to="jax", device="cpu:7").device

sharding = NamedSharding(Mesh(jax.devices(), ["data"]), PartitionSpec("data", None))
pad = {"words": stoker.Pad(time_major=True)}
batch = stoker.Loader(data, 4, to="jax", device=sharding, collate=pad, remainder="fill").batch(0, 0)
shards = lambda name: [shard.data.tolist() for shard in batch[name].addressable_shards]
assert shards("x") == [x[:2].tolist(), x[2:4].tolist()]
assert shards("y") == [[0, 1], [2, 3]]
assert shards("words") == [[[0, 1], [0, 1], [0, 0]], [[2, 3], [2, 0], [2, 0]]]
assert type(batch["words_length"]) is np.ndarray
with pytest.raises(stoker.SampleError, match='remainder="fill"'):
    stoker.Loader(data.subset(range(5)), 4, to="jax", device=sharding).batch(0, 1)

pictures = stoker.from_arrays(image=np.ones((2, 4, 4, 3), np.float32)).cast(image=stoker.Image())
assert stoker.Loader(pictures, 2, to="jax", dtype=jax.numpy.bfloat16).batch(0, 0)["image"].dtype == "bfloat16"
nested = stoker.Loader(data.map(lambda s: {"v": (s["x"], "a")}), 2, to="jax", fields="v").batch(0, 0)
assert isinstance(nested[0], jax.Array) and nested[1] == ["a", "a"]

jax.config.update("jax_enable_x64", True)
assert ids.batch(0, 1).tolist() == [2**31]
"""
TRAINING = """
rng = np.random.default_rng(0)
features, targets = rng.normal(size=(22, 3)), rng.integers(2, size=22)
table = stoker.from_arrays(x=features, y=targets).map_batch(dict)
halves = NamedSharding(Mesh(jax.devices(), ["data"]), PartitionSpec("data"))


@jax.jit
def step(weights, x, y):
    loss, slope = jax.value_and_grad(lambda w: ((jax.nn.sigmoid(x @ w) - y) ** 2).mean())(weights)
    return weights - slope, loss


def trained(batches):
    weights, losses = jax.numpy.zeros(3), []
    for x, y in batches:
        weights, loss = step(weights, x, y)
        losses.append(loss.item())
    return weights.dtype, weights.tolist(), losses


for wide in (False, True):
    for options in ({"workers": 0}, {"workers": 2}, {"shuffle": True}, {"device": halves}, {"remainder": "drop"}):
        order = stoker.Loader(table, 4, fields="index", **{**options, "device": None})
        loader = stoker.Loader(table, 4, fields=("x", "y"), to="jax", **options)
        plain = [(features[rows], targets[rows]) for _ in range(2) for rows in order]
        with jax.enable_x64(wide):
            assert trained(batch for _ in range(2) for batch in loader) == trained(
                jax.device_put(batch, options.get("device")) for batch in plain
            )
"""
TWO_PROCESSES = """
# Nothing is computed across processes, so no collective library has to open a port.
jax.config.update("jax_cpu_collectives_implementation", None)
address, rank = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(address, 2, rank, cluster_detection_method="deactivate", coordinator_bind_address=address)
sharding = NamedSharding(Mesh(jax.devices(), ["data"]), PartitionSpec("data"))
batch = stoker.Loader(data, 4, to="jax", device=sharding, fields="x").batch(0, 0)
assert batch.shape == (8, 2) and len(batch.addressable_shards) == 2
for shard in batch.addressable_shards:
    assert shard.data.tolist() == x[shard.index].tolist()
with pytest.raises(stoker.SampleError, match="does not split the samples"):
    stoker.Loader(data, 4, to="jax", device=NamedSharding(sharding.mesh, PartitionSpec())).batch(0, 0)
"""


def started(program, *arguments):
    settings = {"JAX_NUM_CPU_DEVICES": "2", "JAX_ENABLE_X64": "0"}
    return subprocess.Popen([sys.executable, "-c", START + program, *arguments], env={**os.environ, **settings})


def statuses(*runs):
    try:
        return [run.wait(300) for run in runs]
    finally:
        for run in runs:
            run.kill()


def test_devices_shardings_and_types():
    assert statuses(started(ONE_PROCESS)) == [0]


def test_training_gives_the_losses_and_weights_of_plain_arrays():
    assert statuses(started(TRAINING)) == [0]


def test_two_processes_hold_the_halves_of_one_global_array():
    # A socket that is bound but does not listen keeps the port from others, and lets the coordinator have it.
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        if sys.platform != "linux":
            holder.close()

        assert statuses(*(started(TWO_PROCESSES, address, rank) for rank in "01")) == [0, 0]
