import json

import pytest

import stoker
from stoker.train import Run


@pytest.fixture
def sagemaker(tmp_path, monkeypatch):
    """SageMaker's /opt/ml, with the variables that its training toolkit documents."""
    root = tmp_path / "opt/ml"
    (root / "input/config").mkdir(parents=True)
    monkeypatch.setenv("SM_MODEL_DIR", str(root / "model"))
    monkeypatch.setenv("SM_OUTPUT_DATA_DIR", str(root / "output/data"))
    monkeypatch.setenv("SM_INPUT_CONFIG_DIR", str(root / "input/config"))
    monkeypatch.setenv("SM_CHANNEL_TRAIN-SET", str(root / "input/data/train-set"))
    return root


def test_elsewhere_all_is_under_the_run_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = Run("runs/first")
    monkeypatch.chdir("/")

    folders = [run.model, run.output, run.checkpoints]

    assert folders == [tmp_path / "runs/first" / name for name in ("model", "output", "checkpoints")]
    assert all(folder.is_dir() for folder in folders)
    assert run.channel("train", "s3://bucket/train") == "s3://bucket/train"
    with pytest.raises(stoker.DataError, match=r"SM_CHANNEL_TRAIN is not set.*pass a default"):
        run.channel("train")


def test_on_sagemaker_the_folders_are_those_it_keeps(sagemaker, tmp_path):
    run = Run(tmp_path / "local")

    assert (run.model, run.output) == (sagemaker / "model", sagemaker / "output/data")
    assert run.checkpoints == sagemaker / "checkpoints"
    assert run.channel("train-set", "ignored") == sagemaker / "input/data/train-set"
    assert Run("local", part="fold1").checkpoints == sagemaker / "checkpoints/fold1"
    assert not (tmp_path / "local").exists()


def test_a_job_may_move_its_checkpoints(sagemaker, tmp_path):
    (sagemaker / "input/config/checkpointconfig.json").write_text(json.dumps({"LocalPath": str(tmp_path / "state")}))

    assert Run("local").checkpoints == tmp_path / "state"


def test_a_misspelt_channel_does_not_fall_back_on_the_default(sagemaker):
    with pytest.raises(stoker.DataError, match="This job has train-set"):
        Run("local").channel("training", "sample_data")


def test_only_rank_0_writes(monkeypatch):
    assert Run("local").writes
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert not Run("local").writes
