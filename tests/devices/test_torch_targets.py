"""Batches on their way to a torch device.

Each test runs on a GPU where there is one. It also runs on the CPU with CUDA's streams pretended, which checks
values and the order of calls, but not CUDA itself.
"""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_sequence

import stoker
from stoker import Loader, SampleError, from_arrays, read_images
from stoker import transforms as T
from stoker.core.nested import map_leaves
from stoker.devices import torch_targets
from tests.loading.detection.scenes import loader_of, perfect, scenes
from tests.samples import write_classes

NORMALIZE = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)


@pytest.fixture
def photos(tmp_path):
    return read_images(write_classes(tmp_path, {"a": 9, "b": 8}))


@pytest.fixture
def cuda(monkeypatch):
    """Sends the CPU's batches down CUDA's path, and gives the record of the calls."""
    calls = mock.Mock()
    calls.stream.side_effect = calls.device.side_effect = lambda _: contextlib.nullcontext()
    for name in ("Stream", "stream", "device", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, getattr(calls, name))

    def pin(tensor):
        calls.pin(tensor.dtype, tuple(tensor.shape), threading.current_thread().name)
        return tensor.clone()

    monkeypatch.setattr(torch.Tensor, "pin_memory", pin)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda tensor, stream: calls.record(stream))
    real = torch_targets.torch_target
    monkeypatch.setattr(
        torch_targets,
        "torch_target",
        lambda device, *form: torch_targets.CudaTarget(torch.device("cpu"), *form) if device else real(None, *form),
    )
    return calls


@pytest.fixture(params=["pretended", pytest.param("real", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "pretended":
        request.getfixturevalue("cuda")
    return "cuda"


def recipes(photos):
    crop = photos.transform(T.RandomResizedCrop(16))
    return {
        "normalised": crop.transform(NORMALIZE),
        "bytes": crop,
        "erased": crop.transform(NORMALIZE, T.RandomErasing(1)),
        "two tones": stoker.concat(crop.transform(NORMALIZE), crop.transform(T.Normalize())),
        "mapped": crop.transform(NORMALIZE).map(lambda sample: {"image": sample["image"] + 1}),
    }


@pytest.mark.parametrize("recipe", ["normalised", "bytes", "erased", "two tones", "mapped"])
@pytest.mark.parametrize(
    "form",
    [{}, {"channels": "last"}, {"dtype": torch.bfloat16}, {"dtype": "float16", "memory_format": torch.channels_last}],
    ids=str,
)
def test_batches_equal_the_hosts_to_the_bit(photos, device, recipe, form):
    data = recipes(photos)[recipe]
    host = list(Loader(data, 4, shuffle=True, channels=form.get("channels", "first")))
    dtype = {None: torch.float32, "float16": torch.float16}.get(form.get("dtype"), torch.bfloat16)

    for place in (device, None):
        for ours, theirs in zip(Loader(data, 4, shuffle=True, to="torch", device=place, **form), host, strict=True):
            expected = torch.from_numpy(theirs["image"])
            expected = expected if recipe == "bytes" else expected.to(dtype)
            torch.testing.assert_close(ours["image"].cpu(), expected, rtol=0, atol=0)
            assert ours["image"].is_contiguous(memory_format=form.get("memory_format", torch.contiguous_format))
            assert (ours["label"].tolist(), ours["path"]) == (theirs["label"].tolist(), theirs["path"])


def test_workers_pin_bytes_and_the_consumer_waits_for_them_before_it_claims_them(photos, cuda):
    data = recipes(photos)["normalised"].subset(range(4))

    list(Loader(data, 4, fields="image", to="torch", device="cuda", workers=1))

    assert cuda.pin.call_args_list[0] == mock.call(torch.uint8, (4, 3, 16, 16), "stoker")
    order = [name for name, *_ in cuda.mock_calls if name.endswith(("pin", "_event", "record"))]
    assert order == ["pin"] * 3 + ["Stream().record_event", "current_stream().wait_event"] + ["record"] * 3
    cuda.stream.assert_called_with(cuda.Stream())
    cuda.record.assert_called_with(cuda.current_stream())


@pytest.mark.parametrize("workers", [0, 2])
def test_pinning_uses_one_thread_and_leaves_other_threads_counts_alone(photos, cuda, workers):
    counts, earlier = set(), torch.get_num_threads()
    cuda.pin.side_effect = lambda *_: counts.add(torch.get_num_threads())
    torch.set_num_threads(2)
    try:
        list(Loader(recipes(photos)["bytes"], 4, to="torch", device="cuda", workers=workers))

        with ThreadPoolExecutor(1) as new:
            assert (counts, torch.get_num_threads(), new.submit(torch.get_num_threads).result()) == ({1}, 2, 2)
    finally:
        torch.set_num_threads(earlier)


def test_a_picture_that_does_not_stack_or_normalise_is_still_named(photos, device):
    grey = photos.transform(T.Resize((8, 8))).map(lambda s: {"image": s["image"][..., :2]}).transform(NORMALIZE)

    with pytest.raises(SampleError, match=r"(?s)001\.jpg .* is \d+x\d+; the others"):
        Loader(photos.transform(NORMALIZE), 4, to="torch", device=device).batch(0, 0)
    with pytest.raises(stoker.StokerError, match="3 channels, but the image has 2"):
        Loader(grey, 4, to="torch", device=device).batch(0, 0)


def test_documents_stay_as_they_are_and_sparse_and_packed_tensors_cross(device):
    data = from_arrays(about=[{"box": np.ones(2)}, None], a=[1, 2], b=[1, 2]).cast(about=stoker.Plain(dtype=object))
    collate = {"a": lambda _: torch.eye(2).to_sparse(), "b": lambda _: pack_sequence([torch.ones(2)])}
    loader = Loader(data, 2, to="torch", device=device, collate=collate)

    batch = loader.batch(0, 0)

    assert type(batch["about"][0]["box"]) is np.ndarray
    assert batch["a"].device == batch["b"].data.device == loader.device and batch["b"].batch_sizes.is_cpu


def test_doubles_are_normalised_as_on_the_host_and_never_cross(cuda):
    images = np.random.default_rng(0).random((2, 4, 4, 3))
    data = from_arrays(image=images).cast(image=stoker.Image()).transform(NORMALIZE)

    far, host = (Loader(data, 2, fields="image", to="torch", device=place).batch(0, 0) for place in ("cuda", None))

    assert torch.equal(far, host) and {call.args[0] for call in cuda.pin.call_args_list} == {torch.float32}


def test_lengths_stay_on_the_cpu():
    data = from_arrays(words=[[1, 2], [3]]).cast(words=stoker.Sequence())

    batch = Loader(data, 2, to="torch", device="meta").batch(0, 0)

    assert (batch["words"].device.type, batch["words_length"].tolist()) == ("meta", [2, 1])


def test_volumes_take_the_type_and_memory_format_and_labels_do_not():
    scans = np.random.default_rng(0).random((2, 3, 4, 5, 2), np.float32)
    data = from_arrays(scan=scans, age=np.ones(2, np.float32)).cast(scan=stoker.Volume())

    batch = Loader(data, 2, to="torch", dtype="float16", memory_format="channels_last").batch(0, 0)

    assert batch["scan"].is_contiguous(memory_format=torch.channels_last_3d)
    np.testing.assert_array_equal(batch["scan"], scans.transpose(0, 4, 1, 2, 3).astype(np.float16), strict=True)
    assert (batch["age"].dtype, Loader(data, dtype=np.float16).batch(0, 0)["scan"].dtype) == (torch.float32, "float16")


def test_mps_names_a_column_of_float64(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)

    with pytest.raises(SampleError, match=r"'x'.*MPS has no float64"):
        Loader(from_arrays(x=[0.5]), to="torch", device="mps").batch(0, 0)


@pytest.mark.parametrize("style", ["torchvision", "transformers", "yolo"])
@pytest.mark.parametrize("resized", [False, True])
def test_a_detectors_batch_and_its_results_are_those_of_the_cpu(device, style, resized):
    data = scenes(further=True).transform(T.RandomHorizontalFlip(), *[T.Letterbox(32)] * (resized or style == "yolo"))
    plain, loader = loader_of(data, style), loader_of(data, style, to="torch", device=device, workers=1)
    (due,), (batch,) = plain, loader

    def on_the_host(tensor):
        assert tensor.device == loader.device
        return tensor.cpu().numpy()

    np.testing.assert_equal(map_leaves(on_the_host, batch), due)
    found = stoker.torch.to_device(perfect(due, style), loader.device)
    assert loader.coco_results(batch, found) == plain.coco_results(due, perfect(due, style)) != []


@pytest.mark.gpu
def test_a_busy_gpu_never_sees_a_batch_before_it_has_arrived_or_after_it_was_reused():
    data = from_arrays(i=range(200)).map(lambda s: {"x": np.full(1 << 20, s["i"], np.int32)})
    work, ranges = torch.rand(4096, 4096, device="cuda"), []

    for x in Loader(data, 1, fields="x", to="torch", device="auto", workers=4):
        work @ work
        ranges.append(torch.stack(torch.aminmax(x)))

    assert torch.stack(ranges).tolist() == [[i, i] for i in range(200)]


@pytest.mark.gpu
def test_the_drop_in_pins_the_batches_that_torch_gives(tmp_path):
    from torchvision import datasets, transforms

    from stoker.torch import DataLoader

    items = datasets.ImageFolder(write_classes(tmp_path, {"a": 9, "b": 8}, (40, 40)), transforms.ToTensor())

    ours = list(DataLoader(items, 4, num_workers=2, pin_memory=True))

    assert all(part.is_pinned() for batch in ours for part in batch)
    torch.testing.assert_close(ours, list(torch.utils.data.DataLoader(items, 4)))
