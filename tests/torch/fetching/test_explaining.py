"""What `explain` says of datasets that the drop-in does not recognise."""

import sys
import time

import cv2
import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import transforms as v1
from torchvision.io import read_image
from torchvision.transforms import v2

from stoker.torch import DataLoader
from stoker.torch.fetching import explaining, fetcher
from tests.torch.twins import Photos, Stream, training

pytestmark = pytest.mark.filterwarnings("ignore:This process .* multi-threaded", "ignore:The image decoding")


@pytest.fixture(autouse=True)
def _speed_does_not_matter(monkeypatch):
    monkeypatch.setattr(explaining, "cpu_share", lambda: 1)
    monkeypatch.setattr(fetcher, "_QUICK_SECONDS", 0)


class WithOpenCV(Photos):
    def __getitem__(self, index):
        return cv2.imread(str(self.paths[index])).shape


class WithTorchvision(Photos):
    def __getitem__(self, index):
        return read_image(str(self.paths[index])).shape[0]


class Indirect(Photos):
    def __getitem__(self, index):
        return WithOpenCV.__getitem__(self, index)


def after_a_loop(dataset, **options):
    loader = DataLoader(dataset, 4, **options)
    list(loader)
    return loader.explain()


@pytest.mark.parametrize("workers", [0, 1])
def test_it_counts_what_was_sped_up_and_then_has_no_advice(photos, workers):
    text = after_a_loop(Photos(photos, training()), num_workers=workers)

    assert text.startswith("stoker sped up decoding 9 of 9 images and converting 9 images to tensors.")
    assert "go faster" not in text


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    ("kind", "advice"), [(Indirect, 'imread(path, "BGR", background=None)'), (WithTorchvision, "use Image.open(path)")]
)
def test_it_notices_other_readers_while_they_run(photos, kind, advice, workers):
    assert advice in after_a_loop(kind(photos, None), num_workers=workers)
    assert sys.getprofile() is None


def test_before_a_loop_it_goes_by_the_code_and_reads_and_draws_nothing():
    state, missing = torch.get_rng_state(), ["missing.jpg"]
    wrapped = data.Subset(Photos(missing, None) + WithOpenCV(missing, None), [0])

    assert "uses cv2.imread" in DataLoader(wrapped, shuffle=True).explain()
    assert "uses torchvision.io.read_image" in DataLoader(WithTorchvision(missing, None)).explain()
    assert DataLoader(Photos(missing, None)).explain().startswith("stoker will speed up")
    assert torch.equal(state, torch.get_rng_state())


def test_a_profiler_that_is_running_stays(photos):
    sys.setprofile(profiler := lambda *event: None)
    try:
        after_a_loop(WithOpenCV(photos, None))
        assert sys.getprofile() is profiler
    finally:
        sys.setprofile(None)


def test_it_names_the_file_call_or_order_that_costs_most(photos, tmp_path):
    Image.open(photos[0]).save(tmp_path / "one.tiff")
    spread = v1.Compose([lambda picture: picture.effect_spread(1), training()])
    early = v2.Compose([v2.ToImage(), v2.Resize((9, 9))])

    assert "If the TIFF files are photos" in after_a_loop(Photos([tmp_path / "one.tiff"], training()))
    assert "If Image.effect_spread comes before the crop" in after_a_loop(Photos(photos, spread))
    assert "move ToImage after Resize" in after_a_loop(Photos(photos, early))


def test_it_gives_one_change_and_workers_come_first_if_batches_are_slow(photos, monkeypatch):
    monkeypatch.setattr(explaining, "cpu_share", lambda: 4)
    slow = Photos(photos, v2.Compose([lambda picture: time.sleep(0.003) or picture, v2.ToImage(), v2.Resize((9, 9))]))
    text = after_a_loop(slow)

    assert text.endswith("To go faster, set num_workers=4.")
    assert text.count("faster") == 1
    assert after_a_loop(Stream(slow)).endswith("and give each worker its own share of the stream.")


def test_one_slow_batch_is_no_reason_for_workers(monkeypatch):
    monkeypatch.setattr(explaining, "cpu_share", lambda: 4)

    assert "faster" not in after_a_loop(range(40), collate_fn=lambda rows: time.sleep(0.1) if 0 in rows else None)


def test_workers_are_not_worth_it_for_batches_that_take_no_time(monkeypatch):
    monkeypatch.setattr(fetcher, "_QUICK_SECONDS", 60)

    assert "set num_workers=0" in after_a_loop(range(9), num_workers=1)


def test_a_call_after_the_crop_and_pickling_get_no_advice(photos):
    late = v1.Compose([v1.Resize((9, 9)), lambda picture: picture.effect_spread(1), v1.ToTensor()])

    assert "comes before" not in after_a_loop(Photos(photos, late))
    assert "comes before" not in after_a_loop(Photos(photos, lambda picture: picture), num_workers=1, collate_fn=list)
