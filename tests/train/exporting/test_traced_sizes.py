"""What is traced gives the live model's result at every size, or is refused."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import stoker
from stoker.train import export, load
from tests.train.exporting.test_exporting import Function, _seeded, close  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:.*depends on the rest of its batch")

SEQUENCES = stoker.from_arrays(x=[[1.0] * 6, [2.0] * 7, [3.0] * 9]).cast(x=stoker.Sequence(dtype="float32"))
PICTURES = stoker.from_arrays(x=[np.ones((9 + n, 12 + n, 1), "f4") for n in range(3)]).cast(x=stoker.Image())


def flipped_if(condition):
    return Function(lambda x: (-1 if condition(*x.shape) else 1) * x.flatten(1).sum(1))


@pytest.mark.parametrize(
    ("data", "condition"),
    [
        (SEQUENCES, lambda batch, length: length > 300),
        (SEQUENCES, lambda batch, length: length == 77),
        (SEQUENCES, lambda batch, length: length == 1),
        (SEQUENCES, lambda batch, length: length > 100_000),
        (SEQUENCES, lambda batch, length: batch > 50),
        (PICTURES, lambda batch, channels, height, width: height > 40 and width > 40),
    ],
    ids=["long", "one length", "length 1", "very long", "batch", "picture"],
)
def test_onnx_of_a_model_that_branches_on_a_size_is_refused(tmp_path, data, condition):
    with pytest.raises(stoker.StokerError, match=r"(?s)cannot write the model as ONNX.*branch"):
        export(flipped_if(condition), data, tmp_path, onnx=True)

    assert not list(tmp_path.iterdir())


class Positioned(nn.Module):
    """It has guards for its table of positions and for its kernel, and a branch that changes no result."""

    def __init__(self):
        super().__init__()
        self.register_buffer("positions", torch.randn(9000))
        self.conv = nn.Conv1d(1, 2, 3)

    def forward(self, x):
        x = x + self.positions[: x.shape[1]]
        return self.conv(x[:, None] if x.shape[1] < 20 else x.unsqueeze(1)).amax(2)


def test_onnx_of_a_model_with_harmless_guards_takes_every_length(tmp_path):
    model = Positioned()
    session = onnxruntime.InferenceSession(export(model, SEQUENCES, tmp_path, onnx=True).with_suffix(".onnx"))

    for length in (3, 4, 19, 20, 9000):
        x = torch.randn(1, length)
        close(session.run(None, {"x": x.numpy()})[0], model(x).data)


def test_a_bundle_raises_at_a_length_of_one_if_the_model_branches_there(tmp_path):
    bundle = load(export(flipped_if(lambda batch, length: length == 1), SEQUENCES, tmp_path))

    assert bundle.predict([[1.0, 2.0]]).tolist() == [3]
    with pytest.raises(stoker.DataError, match="takes another branch for 'x' of shape"):
        bundle.predict([[1.0]])


def test_a_bundle_keeps_to_the_batch_sizes_that_were_traced(tmp_path):
    bundle = load(export(flipped_if(lambda batch, length: batch > 8), SEQUENCES, tmp_path))

    assert bundle.predict([[1.0, 2.0]] * 40).tolist() == [3] * 40


def test_a_model_that_sees_its_padding_gets_each_sample_alone_and_long_enough(tmp_path):
    model = Function(lambda x, conv: conv(x[:, None]).mean(2), conv=nn.Conv1d(1, 2, 4))
    raw = [[1.0] * 30, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [7.0]]

    found = load(export(model, SEQUENCES, tmp_path)).predict(raw)

    close(found, torch.cat([model(torch.tensor([row])) for row in (*raw[:2], [7.0, 0, 0, 0, 0])]).data)
