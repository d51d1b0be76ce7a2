"""Train with JAX and Optax in a loop of your own. Stop it at any moment and run it again, and it ends the same.

Usage: python examples/jax_resume.py [--run FOLDER] [--steps N]

It needs `pip install optax`, and generates its data. --steps stops it early, as SIGTERM does.
"""

import argparse

import jax
import numpy as np
import optax

import stoker

EPOCHS, SAVE_EVERY = 5, 50
OPTIMIZER = optax.adam(0.03)


def generated(rows: int = 2000) -> stoker.Dataset:
    x = np.random.default_rng(0).normal(size=(rows, 3)).astype("float32")
    return stoker.from_arrays(x=x, y=x @ np.float32([2, -1, 0.5]))


@jax.jit
def train_step(state: dict, x: jax.Array, y: jax.Array) -> dict:
    key, noise = jax.random.split(state["key"])
    x = x + 0.05 * jax.random.normal(noise, x.shape)
    gradients = jax.grad(lambda weights: optax.l2_loss(x @ weights, y).mean())(state["weights"])
    updates, optimizer = OPTIMIZER.update(gradients, state["optimizer"])
    weights = optax.apply_updates(state["weights"], updates)
    return {"weights": weights, "optimizer": optimizer, "key": key, "step": state["step"] + 1}


def main(argv: list[str] | None = None) -> dict:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", default="runs/jax_resume")
    parser.add_argument("--steps", type=int, help="stop once the run has taken this many steps")
    options = parser.parse_args(argv)

    loader = stoker.Loader(generated(), 32, shuffle=True, remainder="drop", to="jax", fields=("x", "y"))
    weights = jax.numpy.zeros(3)
    state = {"weights": weights, "optimizer": OPTIMIZER.init(weights), "key": jax.random.key(0), "step": 0}

    # The loader is loaded in place. The state is a template, and comes back with the saved values.
    checkpoints = stoker.train.Checkpoints(stoker.train.Run(options.run).checkpoints)
    if saved := checkpoints.load("last", state=state, loader=loader):
        state = saved["state"]

    with stoker.train.Termination() as termination:
        while loader.epoch < EPOCHS:
            for x, y in loader:
                state = train_step(state, x, y)
                stopping = termination.requested or state["step"] == options.steps
                if stopping or state["step"] % SAVE_EVERY == 0:
                    checkpoints.save("last", state=state, loader=loader)
                if stopping:
                    return state
    checkpoints.save("last", state=state, loader=loader)
    print(f"after {state['step']} steps the weights are {state['weights']}")
    return state


if __name__ == "__main__":
    try:
        main()
    except stoker.StokerError as error:
        raise SystemExit(f"error: {error}") from None
