"""Choosing a device. The machines are pretended, by patching what torch and `platform` report."""

import platform

import pytest
import torch

from stoker import Loader, StokerError, from_arrays
from stoker.torch import best_device
from stoker.train import RandomState
from stoker.train.checkpoints.random_state import RandomStateOn


def device_of(name):
    return str(Loader(from_arrays(x=[1]), to="torch", device=name).device)


@pytest.fixture
def machine(monkeypatch):
    def pretend(gpus=0, current=0, mps=False, system="Linux", macos="", built=True):
        chosen = [current]
        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: chosen[-1] > 0)
        monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: chosen[-1])
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        for backend in (torch.backends.mps, torch.backends.cuda):
            monkeypatch.setattr(backend, "is_built", lambda: built)
        monkeypatch.setattr(platform, "system", lambda: system)
        monkeypatch.setattr(platform, "mac_ver", lambda: (macos, ("", "", ""), ""))

    return pretend


@pytest.mark.parametrize(
    ("found", "rank", "expected"),
    [
        ({"gpus": 4, "mps": True}, "2", "cuda:2"),
        ({"gpus": 1}, "2", "cuda:0"),
        ({"gpus": 4, "current": 3}, "", "cuda:3"),
        ({"mps": True}, "", "mps"),
        ({}, "", "cpu"),
    ],
)
def test_auto_is_this_ranks_gpu_then_mps_then_the_cpu(machine, monkeypatch, found, rank, expected):
    machine(**found)
    monkeypatch.setenv("LOCAL_RANK", rank)

    assert device_of("auto") == expected


@pytest.mark.parametrize(
    ("choose", "current"),
    [
        (lambda: Loader(from_arrays(x=[1]), to="torch", device="auto"), 2),
        (best_device, 2),
        (lambda: device_of("cuda:1"), 0),
    ],
)
def test_auto_makes_this_ranks_gpu_the_current_one(machine, monkeypatch, choose, current):
    machine(gpus=4)
    monkeypatch.setenv("LOCAL_RANK", "2")

    choose()

    assert torch.cuda.current_device() == current


def test_making_a_loader_on_the_first_rank_leaves_cuda_alone_for_a_launcher_that_forks(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: pytest.fail("asked CUDA"))

    Loader(from_arrays(x=[1]), to="torch", device="auto")


@pytest.mark.parametrize(("given", "current", "gpu"), [(None, 0, 2), (None, 3, 3), ("cuda:0", 0, 0)])
def test_the_random_state_is_that_of_this_ranks_gpu_alone(machine, monkeypatch, given, current, gpu):
    machine(gpus=4, current=current)
    monkeypatch.setenv("LOCAL_RANK", "2")
    restored, part = [], RandomStateOn(given) if given else RandomState()
    monkeypatch.setattr(torch.cuda, "init", lambda: restored.append("the script's queued seed"))
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda device: f"of {device}")
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, device: restored.append((state, device.index)))
    state = part.state_dict()

    # A script may load its checkpoint before it first uses the GPU.
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: current > 0)
    part.load_state_dict(state)

    assert restored == ["the script's queued seed", (f"of cuda:{gpu}", gpu)]


@pytest.mark.gpu
def test_the_last_rank_has_the_last_gpu_and_its_draws_repeat(monkeypatch):
    last = torch.cuda.device_count() - 1
    monkeypatch.setenv("LOCAL_RANK", str(last))

    with torch.cuda.device(0):
        assert device_of("auto") == str(torch.ones(1).cuda().device) == f"cuda:{last}"
        state, first = RandomState().state_dict(), torch.rand(3, device="cuda")
        RandomState().load_state_dict(state)
        assert torch.equal(torch.rand(3, device="cuda"), first)


def test_cuda_without_a_number_is_the_callers_current_device_and_not_a_workers(machine):
    machine(gpus=4, current=3)

    assert [device_of(name) for name in ("cuda", "cuda:1", 0)] == ["cuda:3", "cuda:1", "cuda:0"]


@pytest.mark.parametrize(
    ("found", "name", "complaint"),
    [
        ({"system": "Darwin", "macos": "12.2.1"}, "mps", "macOS 12.2.1, and MPS needs 12.3 or later"),
        ({"system": "Darwin", "macos": "14.1", "built": False}, "mps", "without MPS. It needs an arm64 Python"),
        ({"system": "Darwin", "macos": "13.0"}, "mps", "macOS 13.0.*It needs Apple silicon"),
        ({}, "mps", "this is Linux, and MPS needs a Mac"),
        ({"system": "Darwin", "mps": True}, "cuda", 'this is a Mac.*here, "mps"'),
        ({"built": False}, "cuda", "built without CUDA"),
        ({}, "cuda", "finds no GPU.*driver"),
        ({"gpus": 2}, "cuda:2", "finds 2 GPU"),
    ],
)
def test_a_missing_device_says_what_was_found_what_is_needed_and_what_to_use(machine, found, name, complaint):
    machine(**found)

    with pytest.raises(StokerError, match="(?s)" + complaint) as caught:
        device_of(name)
    assert 'Use device="auto"' in str(caught.value)


def test_a_name_that_is_no_device_lists_some_that_are():
    with pytest.raises(ValueError, match=r"\"cuda\".*got 'gpu'"):
        device_of("gpu")
