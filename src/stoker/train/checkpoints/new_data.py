"""Going on from a checkpoint whose run had other data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stoker.core.errors import DataError
from stoker.loading.loader import Loader
from stoker.loading.plan.state import MENDED

NEW_DATA = "new_data"


def another_run(path: Path, changes: Sequence[str], epoch: int | None) -> DataError:
    """The error for a checkpoint that does not fit. `epoch` is where it could go on, if only the data differs."""
    lines = [f"the checkpoint {path} is from another run.", *changes[:12]]
    if epoch is not None:
        lines += [MENDED, f'To go on in epoch {epoch} with the data as it is now, pass resume="{NEW_DATA}".']
        lines.append("If the split has changed, validation may then hold samples that the model has trained on.")
    lines.append("To start again, give this run a folder of its own, or pass resume=False to replace that one.")
    return DataError("\n  ".join(lines))


def on_new_data(saved: Mapping[str, Any], loader: Loader) -> dict[str, Any]:
    """A checkpoint as if it had been saved on the loader's data.

    Scores on the old data say nothing of the new, so the best epoch is sought afresh, with full patience.
    """
    place, own = saved["loader"], loader.state_dict()
    past_the_end = own["samples"] != place["samples"] and place["position"] >= own["samples"]
    moved = {"samples": own["samples"], "data": own["data"], "position": 0 if past_the_end else place["position"]}
    changed = {"loader": place | moved, "history": saved["history"] | {"best_epoch": None}, "best_model": None}
    if stopping := saved.get("stopping"):
        changed["stopping"] = stopping | {"best": None, "best_epoch": stopping["epochs"]}
    return {**saved, **changed, "values": {}, "code": None}
