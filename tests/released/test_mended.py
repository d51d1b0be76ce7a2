"""A model that was trained on a wrong default goes on getting what it was trained on."""

import json

import pytest

from stoker.train import load
from stoker.train.serving import archive
from tests.released import mended

RECORDED = json.loads(mended.RECORDED.read_text())


@pytest.mark.filterwarnings("ignore:.*clips")
@pytest.mark.parametrize("name", mended.CASES)
def test_a_bundle_of_version_1_makes_the_inputs_that_it_made(name, tmp_path, monkeypatch):
    (folder := tmp_path / "raw").mkdir()
    monkeypatch.setattr(archive, "VERSION", 1)
    archive.write_archive(tmp_path / "a.stoker", {"bundle.json": json.dumps(RECORDED[name]["bundle"]).encode()})
    monkeypatch.undo()

    raw = mended.CASES[name](folder)[0]

    assert mended.inputs_of(load(tmp_path / "a.stoker"), raw) == RECORDED[name]["inputs"]
