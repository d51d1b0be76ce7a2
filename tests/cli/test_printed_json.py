"""The keys that scripts read from `--json`. A release may add to them. The doctor's are in `test_findings.py`."""

import json
import shlex
import shutil

import pytest
from typer.testing import CliRunner

import stoker
from stoker.cli import build
from tests.released.values import STORED

HOLDINGS = "folder bytes entries.name entries.kind entries.bytes entries.source entries.detail entries.path"
KEYS = {
    "inspect pictures": (
        "path reader samples columns.image.kind columns.image.shape columns.image.dtype classes.10 notes warnings"
    ),
    "bench pictures --seconds 0.01": (
        "path reader samples_per_second torch_samples_per_second workers kernels stage_seconds_per_sample decoded "
        "warnings"
    ),
    "preview pictures": "path steps picture batches.index batches.labels mask_values warnings",
    "demo pictures --seconds 0.01": "samples samples_per_second picture warnings",
    "cache list": HOLDINGS,
    "cache clear": HOLDINGS,
    "predict torch homes.csv --root pictures": (
        "classes predictions.input predictions.class predictions.output warnings"
    ),
}


def has(value, keys):
    """A list stands for its first item."""
    value = value[0] if keys and isinstance(value, list) else value
    return not keys or (keys[0] in value and has(value[keys[0]], keys[1:]))


@pytest.mark.parametrize("command", KEYS)
def test_no_key_is_removed_or_renamed(command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "data", tmp_path / "data"))
    monkeypatch.setenv("STOKER_CACHE", str(tmp_path / "cache"))
    shutil.copytree(STORED / "torch", "torch")
    list(stoker.Loader(stoker.from_arrays(x=[1]).cache()))

    result = CliRunner().invoke(build(), [*shlex.split(command), "--json"], catch_exceptions=False)

    assert result.exit_code == 0, result.output
    assert [key for key in KEYS[command].split() if not has(json.loads(result.stdout), key.split("."))] == []
