import numpy as np
import pytest
import torch
from scipy.stats import beta
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from stoker.core.keys import key_of, keys_at
from tests.samples import assert_same, photo, write_classes
from tests.transforms.pictures import KEYS, assert_alike, dataset, whole_batch

PHOTOS = np.stack([photo(20, 28, seed) for seed in range(7)])
LABELS = np.array([0, 1, 2, 3, 3, 1, 4])
DATA = dataset(PHOTOS, label=LABELS)
FIRST_KEY = keys_at(key_of(0, 0, 0), [0])
MIXERS = [T.MixUp, T.CutMix]


@pytest.mark.parametrize("mixer", MIXERS)
def test_all_but_the_first_sample_equal_torchvision(kernels, mixer):
    step, reference = mixer(num_classes=5), getattr(v2, mixer.__name__)(num_classes=5)
    (top, left), (bottom, right) = (corner[:, 0] for corner in T.CutMix()._boxes((20, 28), FIRST_KEY))
    kept = 1 - (bottom - top) * (right - left) / 560
    drawn = {"lam": step._share(FIRST_KEY)[0], "box": (left, top, right, bottom), "lam_adjusted": kept}
    reference.make_params = lambda inputs: drawn
    whole = whole_batch(DATA, T.Normalize(0.5, 0.2), channels="first")["image"]

    batch = whole_batch(DATA, T.Normalize(0.5, 0.2), step, channels="first")

    images, labels = reference(torch.tensor(whole), torch.tensor(LABELS))
    assert 0 < kept < 1
    np.testing.assert_allclose(batch["image"][1:], images.numpy()[1:], atol=1e-6, strict=True)
    np.testing.assert_allclose(batch["label"][1:], labels.numpy()[1:], atol=1e-6, strict=True)
    assert_same(batch["image"][0], whole[0])
    assert batch["label"][0].tolist() == [1, 0, 0, 0, 0]


def test_bytes_are_mixed_to_the_nearest_level():
    batch = whole_batch(DATA, T.MixUp(num_classes=5))

    kept = float(batch["label"][1, 1])
    assert batch["image"].dtype == np.uint8
    np.testing.assert_allclose(batch["image"][1:], kept * PHOTOS[1:] + (1 - kept) * PHOTOS[:-1], atol=0.501)


@pytest.mark.parametrize("alpha", [0.01, 0.2, 0.5, 1, 4, 300])
def test_shares_follow_the_beta_distribution(alpha):
    shares = T.MixUp(alpha)._share(keys_at(3, np.arange(100_000)))

    edges = np.array([1e-6, *np.linspace(0.01, 0.99, 99), 1 - 1e-6])
    np.testing.assert_allclose((shares < edges[:, None]).mean(axis=1), beta.cdf(edges, alpha, alpha), atol=0.006)


def test_boxes_are_distributed_as_in_torchvision():
    torch.manual_seed(0)
    reference, image = v2.CutMix(alpha=0.7), torch.empty(1, 1, 90, 160)
    theirs = np.array([reference.make_params([image])["box"] for _ in KEYS]).T

    ours = np.vstack([corner[::-1] for corner in T.CutMix(0.7)._boxes((90, 160), KEYS)])

    for mine, other in zip(ours, theirs, strict=True):
        assert_alike(mine, other)


@pytest.mark.parametrize("mixer", MIXERS)
@pytest.mark.parametrize("batch_size", [3, 4, 6, 10])
def test_filler_changes_no_real_sample(mixer, batch_size):
    data = DATA.transform(T.RandomRotation(30), mixer(num_classes=5))

    kept, filled = (list(stoker.Loader(data, batch_size, remainder=way))[-1] for way in ("keep", "fill"))

    assert not filled["valid"].all()
    assert_same({name: values[filled["valid"]] for name, values in filled.items()}, kept)


def test_cutmix_labels_follow_the_area_when_the_users_code_sets_the_size():
    flat = dataset(np.arange(7, dtype=np.uint8)[:, None, None, None] + 0 * PHOTOS, label=np.arange(7))
    data = flat.map(lambda sample: {"image": sample["image"][:9, :13]}).transform(T.CutMix(num_classes=7))

    for epoch in range(5):
        images, labels = stoker.Loader(data, 7, fields=("image", "label")).batch(epoch, 0)

        areas = [np.bincount(image.ravel(), minlength=7) / image.size for image in images]
        np.testing.assert_allclose(labels, areas, atol=1e-6)
        assert_same(stoker.Loader(data, 7, fields="label").batch(epoch, 0), labels)


def test_class_folders_give_the_number_of_classes(tmp_path):
    files = stoker.read_images(write_classes(tmp_path, {"a": 2, "b": 1, "c": 2}))
    data = files.transform(T.Resize((8, 8)), T.MixUp())

    labels = whole_batch(data)["label"]

    assert (labels.shape, data.schema["label"].shape, data.classes) == ((5, 3), (3,), files.classes)
    np.testing.assert_allclose(labels.sum(axis=1), 1, atol=1e-6)
    with pytest.raises(stoker.SampleError, match="Crop or resize them to one size first"):
        whole_batch(files, T.MixUp())


def test_vectors_and_measured_numbers_are_mixed_as_they_are():
    data = DATA.with_columns(hot=np.eye(5)[LABELS], age=LABELS * 1.5)
    expected = whole_batch(data, T.MixUp(num_classes=5))["label"]

    batch = whole_batch(data, T.MixUp(labels=("hot", "age")))

    assert_same(batch["hot"], expected)
    assert_same(whole_batch(data.transform(T.OneHot("label").fit(data)), T.MixUp())["label"], expected)
    np.testing.assert_allclose(batch["age"], expected @ (np.arange(5) * 1.5), atol=1e-5)


def test_what_cannot_be_mixed_is_refused():
    with pytest.raises(stoker.DataError, match="Pass num_classes="):
        DATA.transform(T.MixUp())
    with pytest.raises(stoker.DataError, match="no column 'target'"):
        DATA.transform(T.MixUp(labels="target"))
    with pytest.raises(stoker.DataError, match="unlike their images"):
        dataset(PHOTOS, PHOTOS[..., 0], label=LABELS).transform(T.CutMix(num_classes=5))
    with pytest.raises(stoker.SampleError, match=r"(?s)row 6.*from 0 to 3; got 4"):
        whole_batch(DATA, T.MixUp(num_classes=4))
