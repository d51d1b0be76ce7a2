"""A torch model's bundle gives what the live model gives. Expected values come from the model and torchvision."""

import copy
import io
import json
import pickle
import subprocess
import sys
import zipfile
from dataclasses import dataclass

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torchvision import transforms as V
from torchvision.datasets import ImageFolder

import stoker
from stoker import transforms as T
from stoker.train import export, load
from stoker.train.serving.archive import read_archive, write_archive
from tests.samples import photo

STEPS = (T.Resize((16, 16)), T.Normalize(0.4, 0.2))


def close(actual, expected):
    np.testing.assert_allclose(actual, np.asarray(expected), rtol=1e-4, atol=1e-5)


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    """The folder, the model as training left it, its bundle, and its predictions by file."""
    root = tmp_path_factory.mktemp("pets")
    for number in range(7):
        path = root / "photos" / ("=cat", "dog")[number % 2] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo(20 + number, 30, number)).save(path)
    (root / "loss.png").write_bytes(b"plot")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.Dropout(), nn.Flatten(), nn.Linear(588, 2))
        model(torch.randn(5, 1, 16, 16))
    before, seed = copy.deepcopy(model).eval(), torch.get_rng_state()
    data = stoker.read_images(root / "photos", mode="L").transform(*STEPS)
    data = data.map(lambda x: {"label": np.int64(x["label"])}, reads="label").transform(T.OneHot("label"))
    loader = stoker.Loader(data, 3, to="torch", fields=("image", "label"))
    wrapped = torch.compile(nn.DataParallel(model), backend="eager")
    bundle = export(wrapped, loader, run=root / "run", assets=[root / "loss.png"], onnx=True)
    assert torch.equal(torch.get_rng_state(), seed)
    prepare = V.Compose([V.Grayscale(), V.Resize((16, 16)), V.ToTensor(), V.Normalize(0.4, 0.2)])
    with torch.no_grad():
        expected = {path: before(prepare(Image.open(path))[None])[0] for path in sorted(root.glob("photos/*/*"))}
    return root, (model, before), bundle, expected


@pytest.mark.parametrize("batch_size", [1, 2, 6, 100])
def test_a_folder_gives_the_models_predictions_at_any_batch_size(pets, batch_size):
    root, _, path, expected = pets

    close(load(path).predict(root / "photos", batch_size=batch_size), list(expected.values()))


def test_files_and_pixels_are_predicted_in_the_order_given(pets):
    _, _, path, expected = pets
    bundle, files = load(path.parent), [list(expected)[n] for n in (5, 0, 5, 2)]
    grey = [Image.open(file).convert("L") for file in files]

    for raw in (files, list(map(str, files)), grey, list(map(np.asarray, grey)), {"path": files}, {"image": files}):
        close(bundle.predict(raw), [expected[file] for file in files])
    close(bundle.predict(files[1]), [expected[files[1]]])
    with pytest.raises(stoker.DataError, match="was uint8 in training, and is float64 here"):
        bundle.predict(np.ones((1, 20, 20)))


def test_an_upload_gives_what_its_file_gives(pets, tmp_path):
    bundle, picture, exif = load(pets[2]), Image.fromarray(photo(20, 30, 0)), Image.Exif()
    exif[0x0112] = 6
    picture.save(sideways := tmp_path / "sideways.jpg", exif=exif)
    picture.quantize(16).save(palette := tmp_path / "palette.png")

    for file in (sideways, palette):
        with Image.open(file) as opened:
            for raw in (opened, [opened], file.read_bytes(), {"image": file.read_bytes()}):
                close(bundle.predict(raw), bundle.predict(file))
    with pytest.raises(stoker.DataError, match="one picture or many"):
        bundle.predict(np.asarray(picture))


def test_a_torch_datasets_own_transform_is_refused_by_name(pets, tmp_path):
    cropped = torch.utils.data.Subset(ImageFolder(pets[0] / "photos", V.CenterCrop(8)), [0, 1])

    with pytest.raises(stoker.StokerError, match="cannot export CenterCrop, the transform of the ImageFolder"):
        export(nn.ReLU(), stoker.from_dataset(cropped).transform(*STEPS), tmp_path)


def test_a_hugging_face_dataset_is_served_from_itself_and_from_files(pets, tmp_path):
    import datasets

    files, model = list(map(str, pets[3])), nn.Conv2d(3, 2, 3).to(memory_format=torch.channels_last)
    source = datasets.Dataset.from_dict({"img": files}, datasets.Features({"img": datasets.Image()}))
    data = stoker.from_dataset(source).transform(*STEPS)
    loader = stoker.Loader(data, 7, to="torch", fields="img", memory_format="channels_last")

    bundle = load(export(model, loader, tmp_path))

    for raw in (source, files):
        close(bundle.predict(raw), model(loader.batch(0, 0)).data)


def test_the_bundle_quotes_no_source_and_names_no_folder(pets):
    with zipfile.ZipFile(io.BytesIO(read_archive(pets[2])["model/model.pt2"])) as program:
        assert b".py" not in program.read("archive/models/model.json")


def test_the_users_model_is_left_as_it_was(pets):
    model, before = pets[1]

    assert all(module.training for module in model.modules())
    assert all(weight.requires_grad for weight in model.parameters())
    assert all(map(torch.equal, model.state_dict().values(), before.state_dict().values()))


def test_classes_and_assets_are_in_the_runs_model_folder(pets):
    root, _, path, _ = pets

    assert sorted(file.name for file in (root / "run/model").iterdir()) == ["model.onnx", "model.stoker"]
    assert (load(path).classes, load(path).assets) == (["=cat", "dog"], {"loss.png": b"plot"})


@pytest.mark.parametrize("batch_size", [1, 5])
def test_onnx_runtime_gives_the_same(pets, batch_size):
    root, _, path, expected = pets
    session = onnxruntime.InferenceSession(path.with_suffix(".onnx"))

    found = [session.run(["output"], batch)[0] for batch in load(path).batches(root / "photos", batch_size=batch_size)]

    close(np.concatenate(found), list(expected.values()))


def test_a_new_process_predicts_without_unpickling(pets):
    root, _, path, expected = pets
    program = """
import sys, stoker.train, stoker.cli
assert stoker.train.load(sys.argv[2]).classes and not {"torch", "keras", "tensorflow", "jax"} & set(sys.modules)
import pickle, torch
torch.load = pickle.load = pickle.loads = torch._C._pickle_load_obj = lambda *_, **__: sys.exit("unpickled")
stoker.cli.main()
"""
    command = [sys.executable, "-c", program, "predict", path, root / "photos", "--json"]

    done = subprocess.run(command, capture_output=True, text=True, timeout=600, cwd=root)

    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)["predictions"]
    assert [row["input"] for row in found] == list(map(str, expected))
    assert [row["class"] for row in found] == [("=cat", "dog")[scores.argmax()] for scores in expected.values()]
    close([row["output"] for row in found], list(expected.values()))


@pytest.mark.parametrize("member", ["sample_inputs/model.pt", "weights/model.pt", "weights/model_weights_config.json"])
def test_pickles_in_the_model_file_are_never_opened(pets, tmp_path, monkeypatch, member):
    root, _, path, expected = pets
    members = read_archive(path)
    (tmp_path / "old.pt2").write_bytes(members["model/model.pt2"])
    with zipfile.ZipFile(tmp_path / "old.pt2") as old, zipfile.ZipFile(tmp_path / "new.pt2", "w") as new:
        files, name = {name: old.read(name) for name in old.namelist()}, f"archive/data/{member}"
        flagged = files.get(name, b"").replace(b'"use_pickle": false', b'"use_pickle": true')
        for each, content in (files | {name: flagged or pickle.dumps({})}).items():
            new.writestr(each, content)
    write_archive(tmp_path / "b.stoker", members | {"model/model.pt2": (tmp_path / "new.pt2").read_bytes()})
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("unpickled"))

    if flagged:
        with pytest.raises(stoker.StokerError, match="would need pickle"):
            load(tmp_path / "b.stoker").predict(root / "photos")
    else:
        close(load(tmp_path / "b.stoker").predict(root / "photos"), list(expected.values()))


class Function(nn.Module):
    def __init__(self, function, **layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleDict(layers)

    def forward(self, *inputs):
        return self.function(*inputs, **self.layers)


@dataclass
class Pair:
    double: torch.Tensor
    parts: tuple


NUMBERS = np.arange(18, dtype=np.float32).reshape(9, 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.sum(1, keepdim=True)).squeeze(),
        lambda x: x.reshape(len(x), -1).sum(1),
        lambda x: torch.stack([row.sum() for row in x]),
    ],
    ids=["squeeze", "len", "loop"],
)
def test_tracing_fixes_no_batch_size(tmp_path, function):
    bundle = load(export(Function(function), stoker.from_arrays(x=NUMBERS), tmp_path))

    for size in (1, 4, 8, 9):
        close(bundle.predict(NUMBERS, batch_size=size), NUMBERS.sum(1))


def test_nested_outputs_come_as_dicts_and_tuples(tmp_path):
    model = Function(lambda x: Pair(2 * x, (x.T, x.argmax(1))))

    found = load(export(model, stoker.from_arrays(x=NUMBERS), tmp_path)).predict(NUMBERS, batch_size=4)

    np.testing.assert_equal(found, {"double": 2 * NUMBERS, "parts": (NUMBERS, np.ones(9))})


def packed(tokens, lengths, embed, rnn):
    outputs, state = rnn(pack_padded_sequence(embed(tokens), lengths, rnn.batch_first, enforce_sorted=False))
    return pad_packed_sequence(outputs, rnn.batch_first)[0], state[0][-1] if isinstance(state, tuple) else state[-1]


def unpacked(tokens, lengths, embed, rnn):
    outputs = rnn(embed(tokens))[0]
    return outputs, outputs[torch.arange(tokens.shape[0]), lengths - 1]


def attended(tokens, lengths, embed, rnn):
    padding = torch.arange(tokens.shape[1]) >= lengths[:, None]
    outputs = rnn(embed(tokens), src_key_padding_mask=padding)
    return outputs, outputs[:, 0]


@pytest.mark.parametrize(
    ("function", "layer", "time_major"),
    [
        (packed, lambda: nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True, dropout=0.5), False),
        (packed, lambda: nn.GRU(4, 3, bidirectional=True), True),
        (unpacked, lambda: nn.RNN(4, 3, batch_first=True), False),
        (attended, lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), False),
    ],
    ids=["packed LSTM", "time-major GRU", "RNN", "attention"],
)
def test_sequences_of_new_lengths_give_what_each_gives_alone(tmp_path, function, layer, time_major):
    model = Function(function, embed=nn.Embedding(9, 4), rnn=layer()).eval()
    data = stoker.from_arrays(tokens=[[1, 2, 3], [4, 5], [6, 7, 8, 1, 2]], label=[0, 1, 0])
    pad, fields = {"tokens": stoker.Pad(time_major=time_major)}, (("tokens", "tokens_length"), "label")
    onnx = isinstance(model.layers["rnn"], nn.LSTM)
    path = export(model, stoker.Loader(data, 2, fields=fields, collate=pad), tmp_path, onnx=onnx)
    raw, axis = [[3], [1, 2, 3, 4, 5, 6, 7, 8], [2, 2], [5, 1, 4]], int(time_major)
    with torch.no_grad():
        alone = [model(torch.tensor(row).unsqueeze(axis), torch.tensor([len(row)])) for row in raw]

    for size in (1, 3):
        steps, last = load(path).predict(raw, batch_size=size)
        for found, (expected, _) in zip(steps, alone, strict=True):
            close(found, expected.squeeze(axis))
        close(last, torch.cat([state for _, state in alone]))
    if onnx:
        session = onnxruntime.InferenceSession(path.with_suffix(".onnx"))
        close(session.run(None, next(load(path).batches(raw)))[1], last)


def test_a_branch_on_the_length_is_an_error_and_never_a_wrong_answer(tmp_path):
    model = Function(lambda x: x.sum(1) if x.shape[1] % 2 else -x.sum(1))
    data = stoker.from_arrays(x=[[1.0] * 3, [1.0] * 5]).cast(x=stoker.Sequence())
    bundle = load(export(model, data, tmp_path))

    assert bundle.predict([[1.0] * 7]).tolist() == [7]
    with pytest.raises(stoker.DataError, match="cannot predict the batch that starts at row 0"):
        bundle.predict([[1.0] * 4])


def test_pictures_of_any_size_are_run_one_at_a_time(pets, tmp_path):
    data = stoker.read_images(pets[0] / "photos")
    file = next(iter(pets[3]))

    found = load(export(Function(lambda x: x[:, 0]), data, tmp_path)).predict([file, file.with_stem("2")])

    np.testing.assert_equal(found, [photo(20, 30, 0)[..., 0], photo(22, 30, 2)[..., 0]])


def test_pictures_are_rounded_as_the_loader_rounded_them(pets, tmp_path):
    data = stoker.read_images(pets[0] / "photos").transform(*STEPS)
    loader = stoker.Loader(data, 7, to="torch", dtype="bfloat16", fields=("image", "label"))
    model = nn.Conv2d(3, 1, 1).bfloat16()

    close(load(export(model, loader, tmp_path)).predict(pets[0] / "photos"), model(loader.batch(0, 0)[0]).float().data)


def test_a_model_that_sees_its_padding_warns(tmp_path):
    data = stoker.from_arrays(x=[[1.0] * 2, [1.0] * 5]).cast(x=stoker.Sequence())

    with pytest.warns(stoker.StokerWarning, match="not to mask the padding"):
        export(Function(lambda x: x.mean(1)), data, tmp_path)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: nn.functional.dropout(x), "another result each time"),
        (lambda x: x.sum(), "no row for each sample"),
        (lambda x, y: x + y, r"fails on 'x' as float32 \(4, 2\).*inputs="),
        (lambda x: x if x.sum() > 0 else -x, "cannot export the model with torch.export"),
        (lambda x: x + torch.compiler.is_exporting(), "differ from the live model's"),
    ],
)
def test_a_model_that_cannot_be_served_is_refused_and_the_old_bundle_stays(tmp_path, function, message):
    (tmp_path / "model.stoker").write_text("old")

    with pytest.raises(stoker.StokerError, match=message):
        export(Function(function), stoker.from_arrays(x=NUMBERS), tmp_path)

    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"model.stoker": "old"}


def test_in_sagemaker_rank_0_writes_to_the_model_folder_and_serving_is_not_sharded(tmp_path, monkeypatch):
    monkeypatch.setenv("SM_MODEL_DIR", str(tmp_path / "ml"))
    monkeypatch.setenv("WORLD_SIZE", "2")
    (tmp_path / "grids/deep").mkdir(parents=True)
    (tmp_path / "grids/deep/a.png").write_bytes(b"a")
    assets = {"samples": tmp_path / "grids", "note.txt": b"b"}

    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    for rank in (1, 0):
        monkeypatch.setenv("RANK", str(rank))
        path = export(nn.ReLU(), stoker.from_arrays(x=NUMBERS), assets=assets)
        assert (path, path.exists()) == (tmp_path / "ml/model.stoker", rank == 0)

    assert load(tmp_path / "ml").assets == {"samples/deep/a.png": b"a", "note.txt": b"b"}
    close(load(path).predict(NUMBERS), NUMBERS)


@pytest.mark.parametrize("name", ["../up.png", "/etc/a", "a\\..\\b", "C:a", "", "a//b"])
def test_an_assets_name_stays_inside(tmp_path, name):
    with pytest.raises(ValueError, match="an asset needs a relative name"):
        export(nn.ReLU(), stoker.from_arrays(x=NUMBERS), tmp_path, assets={name: b""})
