"""Where a run's files go, on SageMaker and elsewhere."""

import json
import os
from pathlib import Path
from typing import TypeVar

from stoker.core.errors import DataError, some
from stoker.devices.ranks import is_first_rank

T = TypeVar("T")

_CHANNEL = "SM_CHANNEL_"


class Run:
    """The folders of one training run. Each is made when it is first asked for.

    They are `model`, `output` and `checkpoints` under `folder`, so a rerun finds them again. In a SageMaker job they
    are the folders that SageMaker keeps, and `folder` is not used.

    Args:
        folder: Where the run's files go, outside SageMaker.
        part: A subfolder to add to each of the three, for a job that trains several models.
    """

    def __init__(self, folder: str | os.PathLike[str], *, part: str = "") -> None:
        self._folder, self._part = Path(folder).expanduser().absolute(), part

    @property
    def model(self) -> Path:
        """For the model and all that serving needs: SM_MODEL_DIR."""
        return self._made(os.environ.get("SM_MODEL_DIR"), "model")

    @property
    def output(self) -> Path:
        """For plots, logs and the rest: SM_OUTPUT_DATA_DIR."""
        return self._made(os.environ.get("SM_OUTPUT_DATA_DIR"), "output")

    @property
    def checkpoints(self) -> Path:
        """For what a restarted job resumes from."""
        return self._made(_sagemaker_checkpoints(), "checkpoints")

    @property
    def writes(self) -> bool:
        """Whether this is rank 0, the only one that should write files."""
        return is_first_rank()

    def channel(self, name: str, default: T | None = None) -> Path | T:
        """The folder of one of SageMaker's input channels.

        Args:
            name: The channel, such as "train", in any case.
            default: What to return in a job that has no channels, as outside SageMaker. Without it, that raises.
        """
        channels = {key[len(_CHANNEL) :].lower(): path for key, path in os.environ.items() if key.startswith(_CHANNEL)}
        if not channels and default is not None:
            return default
        if name.lower() not in channels:
            advice = f"This job has {some(sorted(channels))}." if channels else "Outside SageMaker, pass a default."
            raise DataError(f"there is no input channel {name!r}: {_CHANNEL}{name.upper()} is not set. {advice}")
        return Path(channels[name.lower()])

    def _made(self, given: str | None, name: str) -> Path:
        path = Path(given or self._folder / name, self._part)
        path.mkdir(parents=True, exist_ok=True)
        return path


def as_run(run: Run | str | os.PathLike[str]) -> Run:
    return run if isinstance(run, Run) else Run(run)


def _sagemaker_checkpoints() -> str | None:
    # SageMaker has no variable for this folder. It is /opt/ml/checkpoints unless the job's configuration moves it.
    inputs = os.environ.get("SM_INPUT_CONFIG_DIR")
    if not inputs:
        return None
    config = Path(inputs, "checkpointconfig.json")
    moved = json.loads(config.read_bytes()).get("LocalPath") if config.exists() else None
    return moved or str(Path(inputs).parent.parent / "checkpoints")
