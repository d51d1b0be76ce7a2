"""torchvision's transforms while they are fused, beside the same transforms while they are not."""

import inspect
import io
import pickle
import random
import threading
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from PIL import Image
from timm.data.transforms import MaybePILToTensor, MaybeToTensor
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.models import ResNet18_Weights
from torchvision.transforms import functional, v2
from torchvision.transforms.functional import normalize, pil_to_tensor, to_tensor

from stoker.integrations.pillow import lazily
from stoker.integrations.torchvision import Fusing, fused
from tests.samples import encoded, photo

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor", "ignore:Anti-alias", "ignore:.*torch.jit")

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
JPEG = encoded(photo(130, 153))


def opened(mode="RGB"):
    return Image.open(io.BytesIO(JPEG)).convert(mode)


def described(value):
    if isinstance(value, torch.Tensor):
        content = value.detach().as_subclass(torch.Tensor).double().numpy().tobytes()
        return type(value), value.dtype, value.shape, value.stride(), value.requires_grad, content
    if isinstance(value, Image.Image):
        return value.mode, value.size, value.tobytes()
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return list(map(described, value)) if isinstance(value, tuple | list) else value


def outcome(call, seed):
    torch.manual_seed(seed)
    try:
        result = described(call())
    except Exception as error:
        result = type(error), str(error).replace("Jpeg", "")
    return result, torch.get_rng_state().numpy().tobytes()


def fused_count(transform, make=opened, seed=0):
    """How many tensors the fused pass made, once the result has been found equal to torchvision's."""
    fusing = Fusing()
    with torch.random.fork_rng(devices=[]):
        expected = outcome(lambda: transform(make()), seed)
        with lazily():
            assert outcome(lambda: fused(fusing, transform, make()), seed) == expected, transform
    return fusing.tensors


RECIPES = {
    "v1": lambda: [v1.ToTensor(), v1.Normalize(MEAN, STD)],
    "preset": lambda: [v1.PILToTensor(), v1.ConvertImageDtype(torch.float), v1.Normalize(MEAN, STD, inplace=True)],
    "v2": lambda: [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD), v2.ToPureTensor()],
    "timm": lambda: [MaybeToTensor(), v1.Normalize(torch.tensor(MEAN), torch.tensor(STD))],
    "nested": lambda: [v2.Compose([v1.Compose([v1.ToTensor()])]), v1.Compose([v1.Normalize(0.5, 0.25)])],
}


@pytest.mark.parametrize("kind", [v1, v2])
@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_is_one_pass_and_runs_no_arithmetic_on_the_image(kind, name):
    recipe = kind.Compose([kind.RandomResizedCrop((24, 31)), kind.RandomHorizontalFlip(), *RECIPES[name]()])

    assert fused_count(recipe) == 1
    with lazily() as tally, torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        fused(Fusing(), recipe, opened())
    assert (tally.fused, dict(tally.fallbacks)) == (1, {})
    assert not [event.name for event in profile.events() if event.name.startswith(("aten::sub", "aten::div"))]


def some_move(choose):
    kind = choose([v1, v2])
    modes = [*v1.InterpolationMode, 3] + ["bicubic"] * (kind is v2)
    scale, ratio = choose([(0.08, 1.0), (1, 3), (0, 0.01), [0.5, 0.5]]), choose([(0.75, 4 / 3), (3, 4), (0.1, 0.2)])
    return choose(
        [
            kind.RandomResizedCrop(choose([9, (130, 153), (1, 5)]), scale, ratio, choose(modes), choose([True, False])),
            kind.RandomResizedCrop((17, 12), scale, ratio),
            kind.RandomHorizontalFlip(choose([0, 0.3, 1])),
            kind.RandomVerticalFlip(0.7),
            kind.CenterCrop(11),
        ]
    )


def some_conversion(choose):
    kind, dtype = choose([v1, v2]), choose([torch.float32] * 4 + [torch.float64, torch.half, torch.uint8, torch.int16])
    mean = choose([MEAN, [0.5], (1, 2), np.array(MEAN), torch.tensor(MEAN).double(), torch.ones(3, 1, 1)])
    return choose(
        [
            kind.ConvertImageDtype(dtype),
            v2.ToDtype(choose([dtype, {"others": dtype}]), choose([False, True])),
            *[kind.Normalize(mean, choose([STD, STD, [2], (1, 0, 1)]), choose([False, True]))] * 3,
            choose([v2.ToImage(), v2.ToPureTensor(), kind.ToTensor(), MaybeToTensor(), some_move(choose)]),
        ]
    )


def test_any_chain_of_transforms_gives_torchvisions_result_and_generator():
    choose, count = random.Random(0).choice, 0
    inputs = [opened, opened, lambda: opened("L"), lambda: opened("P"), lambda: np.array(opened())]
    inputs += [lambda: Image.open(io.BytesIO(JPEG)), lambda: Image.open(io.BytesIO(JPEG[:-300]))]
    inputs += [lambda: np.array(opened())[::-1], lambda: np.array(opened("L"))]
    firsts = [v1.ToTensor, v2.ToTensor, v1.PILToTensor, v2.PILToTensor, v2.ToImage, MaybeToTensor, MaybePILToTensor]
    for seed in range(400):
        steps = [some_move(choose) for _ in range(choose(range(3)))]
        steps += [choose(firsts)(), *(some_conversion(choose) for _ in range(choose(range(4))))]
        cut = choose(range(len(steps)))
        recipe = choose([v1, v2]).Compose([*steps[:cut], choose([v1, v2]).Compose(steps[cut:])])
        with tv_tensors.set_return_type(choose(["Tensor", "TVTensor"])):
            count += fused_count(recipe, choose(inputs), seed)

    assert count > 140


@pytest.mark.parametrize("function", [to_tensor, pil_to_tensor, v2.functional.to_image, tv_tensors.Image])
@pytest.mark.parametrize("mode", ["RGB", "L", "1", "I", "RGBA"])
def test_functions_that_were_imported_by_name_are_fused(function, mode):
    assert fused_count(function, lambda: opened(mode)) == (mode in ("RGB", "L"))


def test_a_file_that_turns_as_it_loads_keeps_its_shape():
    file, exif = io.BytesIO(), Image.Exif()
    exif[274] = 6
    opened().save(file, "TIFF", exif=exif)

    assert fused_count(to_tensor, lambda: Image.open(io.BytesIO(file.getvalue()))) == 1


@pytest.mark.parametrize("numbers", [(MEAN, STD), ([1], [3]), (MEAN, (1, 1e-60, 1)), ((1, 2), (1, 2)), (0.5, 2)])
def test_normalize_gives_torchvisions_result_and_leaves_its_input_alone(numbers):
    def both(tensor):
        return normalize(tensor, *numbers), functional.normalize(std=numbers[1], mean=numbers[0], tensor=tensor), tensor

    for change in torch.clone, torch.Tensor.double, torch.Tensor.requires_grad_, lambda x: x.mT, lambda x: x[:1]:
        fused_count(both, lambda change=change: change(torch.rand(3, 5, 37)))
    fused_count(lambda x: (normalize(x, *numbers, inplace=True), x), lambda: torch.rand(3, 5, 37))


def test_the_transform_of_a_classifiers_weights_is_fused_and_still_scripts():
    preset = ResNet18_Weights.DEFAULT.transforms(crop_size=20, resize_size=24)
    tensor = pil_to_tensor(opened())

    assert fused_count(preset) == 1
    for make in lambda: opened("L"), lambda: opened("RGBA"), lambda: np.array(opened()), tensor.clone:
        fused_count(preset, make)
    preset.mean[0] = 0.0
    assert fused_count(preset) == 1
    assert torch.equal(torch.jit.script(preset)(tensor), preset(tensor))


def test_several_inputs_give_torchvisions_result():
    recipe = v2.Compose([v2.RandomResizedCrop(20), *RECIPES["v2"]()])

    assert fused_count(lambda picture: recipe(picture, tv_tensors.Mask(torch.eye(130, 153)), 3)) == 1
    assert fused_count(lambda picture: recipe([picture, picture])) == 2


class Halved(v1.Normalize):
    def forward(self, tensor):
        return super().forward(tensor)[:, ::2]


def mirrored(module, inputs, output):
    return output.flip(-1) if torch.is_tensor(output) else output.rotate(5)


def set_default_dtype(recipe, stack, patch):
    stack.callback(torch.set_default_dtype, torch.float32)
    torch.set_default_dtype(torch.float64)


EDITS = {
    "mean": lambda steps, stack, patch: setattr(steps[3], "mean", [0.0]),
    "mean in place": lambda steps, stack, patch: steps[3].mean.mul_(2),
    "mean of each pixel": lambda steps, stack, patch: setattr(steps[3], "mean", torch.rand(3, 8, 32)),
    "ratio": lambda steps, stack, patch: setattr(steps[0], "ratio", (2.0, 3.0)),
    "list": lambda steps, stack, patch: steps.insert(3, torch.sqrt),
    "subclass": lambda steps, stack, patch: steps.append(Halved(MEAN, STD)),
    "hook": lambda steps, stack, patch: steps[3].register_forward_hook(mirrored),
    "hook on a crop": lambda steps, stack, patch: steps[0].register_forward_hook(mirrored),
    "hook on a Compose": lambda steps, stack, patch: steps[2].register_forward_hook(mirrored),
    "global hook": lambda steps, stack, patch: stack.enter_context(
        torch.nn.modules.module.register_module_forward_hook(mirrored)
    ),
    "own method": lambda steps, stack, patch: setattr(steps[3], "forward", torch.fliplr),
    "own parameters": lambda steps, stack, patch: setattr(steps[0], "get_params", lambda *_: (1, 2, 30, 40)),
    "class": lambda steps, stack, patch: patch(v1.Normalize, "forward", lambda self, x: x.flip(-1)),
    "function": lambda steps, stack, patch: patch(functional, "to_tensor", lambda x: to_tensor(x).flip(-1)),
    "flip": lambda steps, stack, patch: patch(functional, "hflip", functional.vflip.__call__),
    "default dtype": set_default_dtype,
    "inference": lambda steps, stack, patch: stack.enter_context(torch.inference_mode()),
    "device mode": lambda steps, stack, patch: stack.enter_context(torch.device("cpu")),
}


@pytest.mark.parametrize("edit", EDITS)
def test_what_the_program_changes_takes_effect(edit, monkeypatch):
    steps = [v1.RandomResizedCrop((8, 32)), v1.RandomHorizontalFlip(1), v2.Compose([v1.ToTensor()])]
    recipe = v1.Compose([*steps, v1.Normalize(torch.tensor(MEAN), STD)])
    assert fused_count(recipe) == 1

    with ExitStack() as stack:
        EDITS[edit](recipe.transforms, stack, monkeypatch.setattr)
        fused_count(recipe)


def test_a_tensor_can_be_written_to_without_changing_its_source():
    picture, array = opened(), np.array(opened())
    with lazily():
        for source in picture, opened(), array:
            fused(Fusing(), v2.Compose([v2.ToImage()]), source).numpy()[:] = 0
            assert np.array_equal(source, opened())


def test_other_threads_are_left_alone():
    def elsewhere(picture):
        thread = threading.Thread(target=to_tensor, args=[picture])
        thread.start()
        thread.join()

    assert fused_count(elsewhere) == 0


def test_diverted_functions_still_pickle_script_and_compile():
    assert fused_count(to_tensor) == 1
    image, step = torch.rand(3, 9, 9), v1.Normalize(MEAN, STD)
    expected = (image - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None]

    assert pickle.loads(pickle.dumps(to_tensor)) is to_tensor is functional.to_tensor
    assert list(inspect.signature(normalize).parameters) == ["tensor", "mean", "std", "inplace"]
    assert torch.equal(torch.jit.script(step)(image), expected)
    assert torch.equal(torch.jit.script(normalize)(image, list(MEAN), list(STD)), expected)
    whole = torch.compile(v2.Compose([v2.Normalize(MEAN, STD)]), backend="eager")
    assert torch.equal(whole(image), expected)
    assert torch.equal(torch.compile(v1.Compose([step]), backend="eager")(image), expected)
