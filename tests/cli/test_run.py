import os
import runpy
import subprocess
import sys

import pytest

from tests.samples import write_classes

TORCHRUN = "torchrun --nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1"
TRAIN = """
import hashlib, pathlib, sys
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms as T

class Pets:
    paths = sorted(pathlib.Path("pets").rglob("*.jpg"))
    steps = T.Compose([T.RandomResizedCrop(64), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(0.4, 0.3)])

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        return self.steps(Image.open(self.paths[row]).convert("RGB"))

class Own(DataLoader):
    def __del__(self):
        print("a loader has gone")

def digest(loader):
    return hashlib.sha1(torch.cat(list(loader)).numpy()).hexdigest()

if __name__ == "__main__":
    torch.manual_seed(0)
    print(sys.argv[1:], [digest(DataLoader(Pets(), 2, True)) for epoch in range(2)])
    kept = Own(Pets(), 2, True, num_workers=1, persistent_workers=True)
    print(digest(kept), digest(kept), type(kept).__mro__[1] is torch.utils.data.DataLoader, torch.rand(1))
    del kept
    next(iter(DataLoader(range(100))))
    sys.exit(3)
"""
RANKS = """
import os, pathlib, torch

def main(rank):
    torch.distributed.init_process_group("gloo", f"file://{pathlib.Path('group').resolve()}", world_size=2, rank=rank)
    batches = iter(torch.utils.data.DataLoader(range(9)))
    pathlib.Path(f"rank{rank}").write_text(type(batches).__module__)
    next(batches)
    torch.distributed.destroy_process_group()

if __name__ == "__main__":
    main(int(os.environ["RANK"])) if "RANK" in os.environ else torch.multiprocessing.spawn(main, nprocs=2)
"""


def python(folder, *arguments, **variables):
    (folder / "temporary").mkdir(exist_ok=True)
    variables = {**os.environ, "TMPDIR": str(folder / "temporary"), "GLOO_SOCKET_IFNAME": "lo", **variables}
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=variables, capture_output=True, text=True)
    assert not list((folder / "temporary").glob("stoker-run-*"))
    return done


def reports(done):
    return [line for line in done.stderr.splitlines() if line.startswith("stoker: ")]


def test_a_script_gives_what_it_does_alone_and_each_loader_is_reported_once(tmp_path, monkeypatch, capsys):
    write_classes(tmp_path / "pets", {"cat": 12})
    (tmp_path / "train.py").write_text(TRAIN)
    arguments = ["train.py", "--help", "-m", "--", "a b"]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", arguments)
    with pytest.raises(SystemExit):
        runpy.run_path("train.py", run_name="__main__")

    sped_up = python(tmp_path, "-m", "stoker", "run", *arguments)

    assert (sped_up.returncode, sped_up.stdout) == (3, capsys.readouterr().out)
    inline, with_workers, peeked = reports(sped_up)
    assert inline.startswith("stoker: Pets: ") and "converting 8 images" in inline and "workers" in with_workers
    assert peeked.startswith("stoker: range: stoker found no")


@pytest.mark.parametrize("launcher", [[], TORCHRUN.split()])
def test_every_rank_is_sped_up_and_one_reports(tmp_path, launcher):
    (tmp_path / "ranks.py").write_text(RANKS)

    done = python(tmp_path, "-m", "stoker", "run", *launcher, "ranks.py")

    assert done.returncode == 0, done.stderr
    assert all((tmp_path / f"rank{rank}").read_text().startswith("stoker.") for rank in (0, 1))
    assert [line[:13] for line in reports(done)] == ["stoker: range"]


def test_a_module_starts_as_it_does_alone(tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text("mark = 'own'")
    (tmp_path / "job.py").write_text(
        "import sitecustomize, sys; print(__name__, sys.argv, sys.path, sitecustomize.mark, 'numpy' in sys.modules)"
    )

    alone, sped_up = (
        python(tmp_path, *start, "-m", "job", "-x", PYTHONPATH=str(site)) for start in ([], ["-m", "stoker", "run"])
    )

    assert sped_up.stdout == alone.stdout != ""
    assert sped_up.stderr == "stoker: nothing was changed, since the program looped over no torch DataLoader.\n"


def test_a_python_may_be_given_by_its_path(tmp_path):
    assert python(tmp_path, "-m", "stoker", "run", sys.executable, "-c", "print(6 * 7)").stdout == "42\n"


def test_a_missing_script_is_named(tmp_path):
    done = python(tmp_path, "-m", "stoker", "run", "trian.py")

    assert (done.returncode, done.stderr) == (1, "error: there is no file or program named trian.py.\n")
