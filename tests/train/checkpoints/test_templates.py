from collections import OrderedDict, namedtuple
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import stoker
from stoker.train import Checkpoints
from tests.faults.apart import apart

Moments = namedtuple("Moments", "mean variance")


@jax.tree_util.register_dataclass
@dataclass
class Model:
    weights: object
    activation: object
    name: str = field(metadata={"static": True})


def again(folder, value, template):
    Checkpoints(folder).save("last", state=value)
    return Checkpoints(folder).load("last", state=template)["state"]


@pytest.mark.parametrize("optimizer", [optax.adamw(0.1), optax.MultiSteps(optax.inject_hyperparams(optax.sgd)(0.1), 2)])
def test_an_optimisers_state_comes_back_in_its_own_classes(tmp_path, optimizer):
    weights = OrderedDict(b=jnp.ones((2, 3)), a=[jnp.ones(2, "bfloat16")])
    _, state = optimizer.update(weights, optimizer.init(weights), weights)

    loaded = again(tmp_path, state, jax.eval_shape(optimizer.init, weights))

    assert jax.tree.structure(loaded) == jax.tree.structure(state)
    assert repr(loaded) == repr(state)


@pytest.mark.parametrize(
    "value",
    [
        *(jnp.arange(-2, 4).astype(dtype) for dtype in ("bfloat16", "int4", "float8_e4m3fn", "complex64", "bool")),
        *(jnp.zeros((0, 2)), jnp.asarray(0.1), jnp.full((2,), 3), jnp.float32(0.1), jax.random.PRNGKey(3)),
    ],
    ids=repr,
)
def test_an_array_keeps_its_type_even_a_weak_one_without_a_template(tmp_path, value):
    Checkpoints(tmp_path).save("last", value=value)

    loaded = Checkpoints(tmp_path).load("last")["value"]

    assert isinstance(loaded, jax.Array)
    assert repr(loaded) == repr(value)


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_keys_draw_what_they_would_have(tmp_path, impl):
    keys = jax.random.split(jax.random.key(5, impl=impl), 3)

    loaded = again(tmp_path, keys, jax.random.split(jax.random.key(0, impl=impl), 3))

    assert jax.random.normal(loaded[2], 4).tolist() == jax.random.normal(keys[2], 4).tolist()


def test_a_registered_class_keeps_the_templates_code_and_gets_the_saved_values(tmp_path):
    saved = {"model": Model(jnp.float32(2), jnp.tanh, "a"), "step": jnp.int32(7), "best": (1, 2)}

    loaded = again(tmp_path, saved, {"best": None, "step": 0, "model": Model(jnp.float32(0), jnp.tanh, "a")})

    assert loaded == saved


def test_a_history_grows_and_gathered_arrays_become_jaxs_again(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save("last", weights=np.float32([1, 2]), losses=[0.5, 0.25], best={"loss": 0.25})

    saved = checkpoints.load("last", weights=jax.numpy.zeros(2), losses=[], best={})

    assert isinstance(saved["weights"], jax.Array)
    assert (saved["weights"].tolist(), saved["losses"], saved["best"]) == ([1, 2], [0.5, 0.25], {"loss": 0.25})


def test_named_tuples_are_matched_by_name(tmp_path):
    reordered = namedtuple("Moments", "variance mean")

    assert again(tmp_path, Moments(1, 2), reordered(0, 0))._asdict() == {"mean": 1, "variance": 2}
    assert Checkpoints(tmp_path).load("last") == {"state": (1, 2)}


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (Moments(jnp.zeros(3), {"w": 0}), r"state/mean was saved with shape \(2,\), and now has \(3,\)"),
        (Moments(jnp.zeros(2), {"w": 0, "b": 0}), "only one of the two has 'b' in state/variance"),
        (Moments(jnp.zeros(2), jnp.zeros(1)), "state/variance is a single value in one"),
        (namedtuple("Trace", "mean trace")(0, 0), "'trace', 'variance'"),
    ],
)
def test_a_template_that_does_not_fit_is_refused_before_anything_is_loaded(tmp_path, template, message):
    loader = stoker.Loader(stoker.from_arrays(x=range(3)))
    loader.set_epoch(4)
    Checkpoints(tmp_path).save("last", loader=loader, state=Moments(jnp.ones(2), {"w": 1}))
    loader.set_epoch(0)

    with pytest.raises(stoker.DataError, match=message):
        Checkpoints(tmp_path).load("last", loader=loader, state=template)

    assert loader.epoch == 0


def test_values_that_might_be_expected_to_load_in_place_are_no_template(tmp_path):
    with pytest.raises(TypeError, match="from the dict that load returns"):
        again(tmp_path, {"w": np.ones(2)}, {"w": np.zeros(2)})


def test_64_bits_are_never_rounded(tmp_path):
    with jax.enable_x64(True):
        Checkpoints(tmp_path).save("last", value=jnp.float64(0.1))

    with pytest.raises(stoker.DataError, match="jax_enable_x64"):
        Checkpoints(tmp_path).load("last")


def placements(folder):
    mesh = jax.sharding.Mesh(jax.devices(), "rows")
    sharded = jax.device_put(jnp.arange(4), jax.NamedSharding(mesh, jax.sharding.PartitionSpec("rows")))
    template = [sharded, jax.device_put(sharded, jax.devices()[1]), jnp.zeros(4)]
    loaded = again(folder, [sharded] * 3, template)
    return [[sorted(device.id for device in one.devices()), one.committed, one.tolist()] for one in loaded]


def test_arrays_go_to_the_templates_devices(tmp_path):
    found = apart(placements, tmp_path, env={"XLA_FLAGS": "--xla_force_host_platform_device_count=2"})

    assert found == [[[0, 1], True, [0, 1, 2, 3]], [[1], True, [0, 1, 2, 3]], [[0], False, [0, 1, 2, 3]]]
