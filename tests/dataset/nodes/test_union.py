import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import DataError, Loader, concat, from_arrays, read_images
from stoker import transforms as T
from tests.samples import assert_same, photo, write_classes


def test_rows_follow_each_other_and_each_part_keeps_its_steps():
    first = from_arrays(x=[1, 2], name=["a", "b"]).map(lambda s: {"x": -s["x"]})
    data = concat(first, from_arrays(name=["c"], x=[3]).subset([]), from_arrays(name=["c"], x=[3]))

    assert Loader(data.subset([2, 0, 1, 2]), 4, fields=("x", "name")).batch(0, 0)[0].tolist() == [3, -1, -2, 3]
    assert data.column("name").tolist() == ["a", "b", "c"]


def test_pictures_from_files_and_arrays_mix_in_one_batch(tmp_path):
    files = read_images(write_classes(tmp_path, {"a": 3})).select("image").transform(T.RandomHorizontalFlip(1))
    arrays = from_arrays(image=np.array([photo(20, 20, n) for n in range(3)])).cast(image=stoker.Image())
    sources = [Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT) for path in sorted(tmp_path.glob("a/*"))]
    sources += [Image.fromarray(photo(20, 20, n)) for n in range(3)]
    expected = np.array([source.resize((9, 9), Image.Resampling.BILINEAR) for source in sources])

    batch = Loader(concat(files, arrays).transform(T.Resize((9, 9))), 6, shuffle=True).batch(0, 0)

    assert_same(batch["image"], expected[batch["index"]])


def test_random_steps_after_a_union_do_not_depend_on_the_batch(tmp_path):
    photos = read_images(write_classes(tmp_path, {"a": 4}))
    data = concat(photos.transform(T.RandomCrop(30)), photos).transform(T.RandomResizedCrop(8))

    singly = np.concatenate(list(Loader(data, 1, shuffle=True, fields="image")))

    assert_same(Loader(data, 8, shuffle=True, fields="image").batch(0, 0), singly)


def test_types_do_not_depend_on_which_parts_a_batch_draws_from():
    data = concat(from_arrays(x=[1, 2]), from_arrays(x=[0.5]))

    assert [batch.dtype for batch in Loader(data, 2, fields="x")] == [np.float64] * 2


def test_parts_that_do_not_agree_are_refused(tmp_path):
    pets = read_images(write_classes(tmp_path / "pets", {"cat": 1, "dog": 1}))

    with pytest.raises(DataError, match="classes of 'label' differ"):
        concat(pets, read_images(write_classes(tmp_path / "wild", {"dog": 1, "owl": 1})))
    with pytest.raises(DataError, match="lacks 'label'"):
        concat(pets, pets.select("image", "path"))
    with pytest.raises(DataError, match="'image' differs"):
        concat(pets, pets.transform(T.Normalize()))


@pytest.mark.parametrize("step", [T.Ordinal("pet"), T.OneHot("pet")])
def test_parts_that_number_their_categories_differently_are_refused(step):
    first, second = from_arrays(pet=["cat", "dog"]), from_arrays(pet=["dog", "owl"])
    shared = step.fit(concat(first, second))

    with pytest.raises(DataError, match="categories of 'pet' differ"):
        concat(*(part.transform(step.fit(part)) for part in (first, second)))
    union = concat(first.transform(shared), second.transform(shared))
    assert_same(union[1]["pet"], union[2]["pet"])


def test_pixels_of_one_part_do_not_take_the_type_of_anothers():
    white = np.full((1, 2, 2, 3), 255, "uint8")
    pictures = from_arrays(image=white).cast(image=stoker.Image())
    floats = pictures.map(lambda sample: {"image": sample["image"] / np.float32(255)})

    for union in (concat(pictures, floats), concat(pictures, floats).cast(image=stoker.Image())):
        np.testing.assert_allclose(Loader(union.transform(T.Normalize()), 2, fields="image").batch(0, 0), 1, 1e-6)
    with pytest.raises(DataError, match="'scan' differs"):
        concat(*(from_arrays(scan=voxels[None]).cast(scan=stoker.Volume()) for voxels in (white, white / 255)))


def test_parts_that_number_their_tokens_differently_are_refused():
    first, second = from_arrays(text=["a cat"]), from_arrays(text=["a dog"])
    ours, theirs = (part.transform(T.Vocabulary("text").fit(part)) for part in (first, second))
    shared = T.Vocabulary("text").fit(concat(first, second))

    for parts in ((ours, theirs), (concat(ours, ours).select("text"), theirs)):
        with pytest.raises(DataError, match="tokens of 'text' differ"):
            concat(*parts)
    assert shared.decode(concat(first.transform(shared), second.transform(shared))[1]["text"]) == "a dog"
