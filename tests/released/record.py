"""Records what is new: `python -m tests.released.record`. What is recorded already is never written again."""

import json
import sys
import tempfile
from pathlib import Path

from stoker import transforms as T
from stoker.train.checkpoints import store as checkpoints
from stoker.train.serving.archive import VERSION
from tests.released import on_keras, sample_files, states, steps, surface, values
from tests.released.values import STORED


def add(path, recorded, found):
    """Write JSON with a line an entry."""
    lines = [f" {json.dumps(name)}: {json.dumps(value)}" for name, value in (found | recorded).items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(scratch):
    from tests.released import on_torch

    if not (STORED / "data").exists():
        sample_files.write(STORED / "data")
    add(values.RECORDED, values.recorded(), values.exact() | values.draws())
    loaders = states.loaders(STORED / "data")
    add(states.RECORDED, states.recorded(), {name: states.interrupted(loader) for name, loader in loaders.items()})
    for name, make in (("picture-steps.json", steps.for_pictures), ("table-steps.json", steps.for_the_table)):
        if not (STORED / name).exists():
            T.save(make(), STORED / name)
    if not on_torch.bundle_of(VERSION).exists():
        on_torch.write_bundle(on_torch.bundle_of(VERSION))
    if not on_torch.checkpoint_of(checkpoints.VERSION).exists():
        on_torch.write_checkpoint(on_torch.checkpoint_of(checkpoints.VERSION), scratch)
    from_keras = on_keras.results() if on_keras.FOLDER.exists() else on_keras.results("write")
    lines = surface.without_keras() + from_keras["surface"]
    if broken := surface.broken(surface.recorded(), lines):
        sys.exit("\n".join(["These are released, so they must stay as they are:", *broken]))
    surface.RECORDED.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
