"""How many files a thread holds at once."""

import io
import threading

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from stoker.kernels import native
from stoker.kernels.jpegs import Jpegs

FILE_BYTES = 150_000


@pytest.mark.skipif(native.chosen() == "plain", reason="only the native decoder holds files")
@pytest.mark.parametrize(
    ("first", "threads", "most"),
    [
        (T.RandomResizedCrop(8), 2, 200),
        (T.RandomResizedCrop(8), 64, (12 << 20) // FILE_BYTES),
        (T.RandomRotation(10), 2, (12 << 20) // FILE_BYTES),
    ],
)
def test_only_few_threads_that_resize_first_hold_over_12_mb(tmp_path, monkeypatch, first, threads, most):
    content = io.BytesIO()
    Image.new("RGB", (16, 16)).save(content, "JPEG")
    (tmp_path / "a.jpg").write_bytes(content.getvalue().ljust(FILE_BYTES, b"\0"))
    counts, render = [], Jpegs.render
    monkeypatch.setattr(Jpegs, "render", lambda group, *given: (counts.append(len(group.sizes)), render(group, *given)))
    monkeypatch.setattr(threading, "active_count", lambda: threads)
    data = stoker.read_images(tmp_path, labels=False).subset(np.zeros(200, int))

    list(stoker.Loader(data.transform(first, T.Normalize()), 200, workers=0, to="numpy"))

    assert max(counts) == most
