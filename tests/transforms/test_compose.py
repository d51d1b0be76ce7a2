"""`Dataset.transform` with torchvision's and timm's transforms."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from timm.data import create_transform
from timm.data.auto_augment import rand_augment_transform
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from stoker.train.serving.raw import read_raw
from tests.samples import photo
from tests.train.serving.bundles import recipe_for
from tests.transforms.pictures import dataset

PICTURE, MEAN, STD = photo(40, 56), T.IMAGENET_MEAN, T.IMAGENET_STD
MASK = (PICTURE[..., 0] // 64).astype(np.int64)
FLOATS = [v1.ToTensor(), v1.Normalize(MEAN, STD)]


def to_rgb(image):
    return image.convert("RGB")


def as_array(image):
    return np.asarray(image)[::2].copy()


def quantised(tensor):
    return (tensor * 255).floor()


def own_tensor(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 100


def steps_in(data):
    return repr(data).partition("steps: ")[2].partition("\n")[0]


def to_torch(data, field="image"):
    return stoker.Loader(data, 1, to="torch", fields=field, workers=0).batch(0, 0)[0]


def assert_same_tensor(ours, theirs):
    torch.testing.assert_close(ours, theirs.as_subclass(torch.Tensor), rtol=1e-6, atol=2e-6)


@pytest.mark.parametrize(
    ("parts", "steps"),
    [
        ([v1.Resize(30), v1.CenterCrop(24), *FLOATS], "Resize, CenterCrop, Normalize"),
        ([v1.Compose([v1.Grayscale(), v1.RandomVerticalFlip(1)]), v1.PILToTensor()], "Grayscale, RandomVerticalFlip"),
        ([v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([128], [64])], "Normalize"),
        ([v1.ToTensor(), v1.Resize(20), v1.Normalize(0.5, 0.5)], "Normalize, Resize, Normalize"),
        ([models.ResNet50_Weights.IMAGENET1K_V2.transforms(crop_size=20)], "Resize, CenterCrop, Normalize"),
        ([create_transform(24)], "Resize, CenterCrop, Normalize"),
        ([v1.Resize(30, 3), to_rgb, *FLOATS], "Resize, Wrap(to_rgb), Normalize"),
        ([as_array, *FLOATS], "Wrap(as_array), Normalize"),
        ([v1.Pad(3), v1.RandomInvert(1), v1.Resize(9), *FLOATS], "Wrap(Pad, RandomInvert), Resize, Normalize"),
        ([v2.ToImage(), v2.Pad(3), v2.CenterCrop(44), v2.ToDtype(torch.float32)], "Wrap(Pad), CenterCrop, Normalize"),
        ([v1.CenterCrop(30), v1.ToTensor(), v1.Lambda(quantised)], "CenterCrop, Wrap(ToTensor, Lambda)"),
        ([v1.CenterCrop(30), own_tensor, v1.Normalize(1, 2)], "CenterCrop, Wrap(own_tensor, Normalize)"),
        ([to_rgb, own_tensor], "Wrap(to_rgb, own_tensor)"),
        ([v1.ToTensor(), v1.Normalize(128, 64)], "Wrap(ToTensor, Normalize)"),
        ([v2.ToImage(), v2.ToDtype(torch.float16, True)], "Wrap(ToDtype)"),
        ([v2.ToImage(), v2.Resize(9, antialias=False)], "Wrap(Resize)"),
        ([v2.ToImage(), v2.Pad(2, {tv_tensors.Image: 7, "others": 99})], "Wrap(Pad)"),
        ([v2.ToImage(), v2.RandomCrop((44, 60), 2, fill={tv_tensors.Image: 7, "others": 99})], "RandomCrop"),
        ([v2.RandomCrop((44, 60), 2, fill={tv_tensors.Image: 7, "others": 99}), v2.ToImage()], "RandomCrop"),
        ([v1.Grayscale(), v1.RandomGrayscale(1), v1.ToTensor()], "Grayscale, Wrap(RandomGrayscale), Normalize"),
        ([v1.Grayscale(), v1.PILToTensor(), v1.Grayscale(3)], "Grayscale, Wrap(Grayscale)"),
        ([v2.RandomErasing(0), v1.ToTensor()], "Wrap(RandomErasing), Normalize"),
        ([v1.ToTensor(), v1.ToPILImage(), v1.PILToTensor()], "Wrap(ToTensor, ToPILImage, PILToTensor)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_compose_gives_what_it_gives_on_a_pillow_image(parts, steps):
    data = dataset([PICTURE]).transform(v1.Compose(parts))

    assert steps_in(data) == steps
    assert_same_tensor(to_torch(pickle.loads(pickle.dumps(data))), v1.Compose(parts)(Image.fromarray(PICTURE)))


@pytest.mark.parametrize(
    "parts",
    [
        [v2.CenterCrop(20), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)],
        [v2.Lambda(lambda image: image.flip(0).view(3, 20, -1)), v2.ToDtype(torch.float32, scale=True)],
        [v1.ToPILImage(), v1.Resize(20, 3), v1.ToTensor()],
    ],
)
def test_a_compose_for_tensors_gets_tensors(parts):
    expected = v2.Compose(parts)(torch.from_numpy(PICTURE).permute(2, 0, 1).contiguous())

    assert_same_tensor(to_torch(dataset([PICTURE]).transform(v2.Compose(parts))), expected)


@pytest.mark.parametrize("last", [v1.Normalize(MEAN, STD), v1.Lambda(quantised)])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_to_tensor_does_not_scale_floats_again(last, is_mapped):
    floats = PICTURE / np.float32(255)
    data = dataset([PICTURE]).map(lambda sample: {"image": floats}) if is_mapped else dataset([floats])

    assert_same_tensor(to_torch(data.transform(v1.ToTensor(), last)), last(v1.ToTensor()(floats)))


def test_after_a_map_a_conversion_to_uint8_is_run():
    floats = PICTURE / np.float32(300)
    compose = v2.Compose([v2.ToImage(), v2.ToDtype(torch.uint8, True), v2.CenterCrop(9), v2.ToDtype(torch.float32)])

    data = dataset([PICTURE]).map(lambda sample: {"image": floats}).transform(compose)

    assert_same_tensor(to_torch(data), compose(floats))


def test_parts_go_among_stokers_steps_and_across_calls():
    data = dataset([PICTURE]).transform(v1.Resize(30), T.CenterCrop(20), to_rgb, v1.ToTensor()).transform(FLOATS[1])

    expected = v1.Compose([v1.Resize(30), v1.CenterCrop(20), *FLOATS])(Image.fromarray(PICTURE))
    assert_same_tensor(to_torch(data), expected)


def test_known_parts_become_steps_that_can_be_saved():
    options = {"auto_augment": "rand-m7-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25, "re_mode": "pixel"}
    data = dataset([PICTURE]).transform(create_transform(24, is_training=True, **options))

    crop, flip, augment, normalize, erase = T.from_json(T.to_json(data.tree.steps()[1:]))

    assert (crop, flip) == (T.RandomResizedCrop(24, interpolation="bicubic"), T.RandomHorizontalFlip())
    assert augment == T.RandAugment("rand-m7-n2-p0.5-mstd0.5-mmax10-inc1", interpolation=3, fill=(124, 116, 104))
    assert (normalize.mean, normalize.std) == (pytest.approx(MEAN), pytest.approx(STD))
    assert (erase.p, erase.value, *erase.scale, *erase.ratio) == pytest.approx(
        (0.25, "random", 0.02, 1 / 3, 0.3, 10 / 3)
    )


def test_a_bundle_holds_the_known_parts_and_refuses_wrapped_ones(tmp_path):
    Image.fromarray(PICTURE).save(file := tmp_path / "a.png")
    compose = v1.Compose([v1.Resize(30, Image.LANCZOS), v1.CenterCrop(24), *FLOATS])
    data = stoker.read_images([file]).transform(T.Resize(scale=1.5, interpolation="lanczos"), compose)

    recipe = recipe_for(data, ["image"])

    served = to_torch(recipe.applied(read_raw([file], recipe, None)))
    assert_same_tensor(served, compose(Image.open(file).resize((84, 60), Image.LANCZOS)))
    with pytest.raises(stoker.StokerError, match=r"cannot export Wrap\(Pad\)"):
        recipe_for(stoker.read_images([file]).transform(v1.Pad(1)), ["image"])


@pytest.mark.parametrize(
    "change",
    [
        lambda augment: augment.ops.pop(),
        lambda augment: setattr(augment.ops[0], "prob", 0.1),
        lambda augment: setattr(augment.ops[0], "aug_fn", to_rgb),
        lambda augment: setattr(augment, "choice_weights", np.full(15, 1 / 15)),
        lambda augment: [operation.hparams.update(translate_pct=0.1) for operation in augment.ops],
    ],
)
def test_a_changed_rand_augment_of_timms_is_wrapped(change):
    augment = rand_augment_transform("rand-m9")
    assert steps_in(dataset([PICTURE]).transform(augment)) == "TimmRandAugment"

    change(augment)

    assert steps_in(dataset([PICTURE]).transform(augment)) == "Wrap(RandAugment)"


@pytest.mark.parametrize("fill", [0, 9, {tv_tensors.Mask: 255, "others": 3}])
def test_masks_move_and_are_filled_as_in_v2(fill):
    parts = [v2.RandomCrop((44, 60), 2, fill=fill), v2.Pad(1, fill), v2.RandomVerticalFlip(1), v2.ToImage()]
    compose = v2.Compose([*parts, v2.ToDtype({tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int32}, True)])

    data = dataset([PICTURE], [MASK]).transform(compose)

    image, mask = compose(Image.fromarray(PICTURE), tv_tensors.Mask(MASK))
    assert_same_tensor(to_torch(data), image)
    assert_same_tensor(to_torch(data, "mask"), mask)


def test_a_mask_follows_v1s_known_moves_and_stays_beside_its_colours():
    data = dataset([PICTURE], [MASK]).transform(v1.RandomHorizontalFlip(1), v1.RandomEqualize(1), v1.ToTensor())

    assert np.array_equal(data[0]["mask"], MASK[:, ::-1])


def test_wrapped_parts_draw_from_the_samples_keys():
    data = dataset([PICTURE] * 8).transform(v1.Compose([v1.RandomPerspective(p=1), v1.ToTensor()]))

    first, second = (stoker.Loader(data, 8, fields="image").batch(0, 0) for _ in range(2))

    assert np.array_equal(first, second)
    assert len({image.tobytes() for image in first}) == 8


@pytest.mark.parametrize(
    ("data", "parts", "message"),
    [
        (dataset([PICTURE], [MASK]), [v1.Pad(2)], "would leave 'mask' behind"),
        (dataset([PICTURE], [MASK]), [to_rgb, v1.ToTensor()], "would leave 'mask' behind"),
        (dataset([PICTURE]), [v1.Resize(9), v1.Normalize(MEAN, STD)], "Put ToTensor"),
        (dataset([PICTURE.astype(np.uint16)]), [v1.ToTensor()], "does not scale uint16"),
        (dataset([PICTURE]), [own_tensor, v2.Resize(9), v2.ToImage()], r"Tensor of torch.float32.*T.Wrap\(compose\)"),
        (dataset([PICTURE]), [lambda image: image.convert("P"), v1.Resize(9), v1.ToTensor()], "Image of P"),
        (dataset([PICTURE]), [v1.ToTensor(), torch.flatten], "one picture"),
    ],
)
def test_what_would_give_other_values_is_refused(data, parts, message):
    with pytest.raises(stoker.StokerError, match=message):
        data.transform(*parts)[0]


def test_a_function_alone_is_refused_without_importing_torch():
    code = """
import sys, stoker
try:
    stoker.from_arrays(x=[1]).transform(abs)
except TypeError as error:
    print("use map" in str(error), "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True False\n"
