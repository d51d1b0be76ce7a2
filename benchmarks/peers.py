"""The image recipes on other loaders, each tuned as far as it goes: float32 NCHW batches of 64 at 224 pixels."""

import tarfile
import tempfile
from collections.abc import Callable

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH = 64


def torch_epoch(paths: list[str], train: bool, workers: int, tensors: bool = False) -> Callable[[], int]:
    """torch's DataLoader: torchvision on Pillow, or with `tensors` its own decoder and v2 steps on uint8."""
    import torch
    from PIL import Image
    from torchvision import io, transforms
    from torchvision.transforms import v2

    T = v2 if tensors else transforms
    geometry = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()] if train else [T.Resize(256), T.CenterCrop(224)]
    steps = T.Compose(
        [*geometry, v2.ToDtype(torch.float32, True) if tensors else T.ToTensor(), T.Normalize(MEAN, STD, True)]
    )

    class Pictures(torch.utils.data.Dataset):
        def __len__(self):
            return len(paths)

        def __getitem__(self, index):
            return steps(io.decode_image(paths[index], "RGB") if tensors else Image.open(paths[index]).convert("RGB"))

    loader = torch.utils.data.DataLoader(
        Pictures(), BATCH, train, num_workers=workers, persistent_workers=True, multiprocessing_context="fork"
    )
    return lambda: sum(len(batch) for batch in loader)


def dali_epoch(paths: list[str], arrangement: str, threads: int) -> Callable[[], int]:
    """DALI on the CPU: "train", or for validation "resize, crop", "fused" or "cropped decode"."""
    from nvidia.dali import fn, pipeline_def, types

    @pipeline_def(batch_size=BATCH, num_threads=threads, device_id=None)
    def recipe():
        train = arrangement == "train"
        files, _ = fn.readers.file(files=paths, random_shuffle=train)
        if train:
            images = fn.resize(fn.decoders.image_random_crop(files, random_area=[0.08, 1]), size=[224, 224])
        elif arrangement == "cropped decode":
            shape = fn.cast(fn.peek_image_shape(files)[:2], dtype=types.FLOAT)
            share = fn.reductions.min(shape) * (224 / 256) / shape
            middle = fn.decoders.image_slice(files, (1 - share) / 2, share, axis_names="HW")
            images = fn.resize(middle, size=[224, 224])
        elif arrangement == "fused":
            images = fn.resize_crop_mirror(fn.decoders.image(files), resize_shorter=256, crop=[224, 224])
        else:
            images = fn.resize(fn.decoders.image(files), resize_shorter=256)
        tone = {"mean": [255 * m for m in MEAN], "std": [255 * s for s in STD]}
        mirror = fn.random.coin_flip() if train else 0
        return fn.crop_mirror_normalize(images, crop=[224, 224], mirror=mirror, dtype=types.FLOAT, **tone)

    pipeline = recipe()
    pipeline.build()
    return lambda: sum(len(pipeline.run()[0]) for _ in range(len(paths) // BATCH))


def turbo_epoch(paths: list[str], antialias: bool, threads: int) -> Callable[[], int]:
    """TurboLoader's fused training recipe. It reads only tar files, and by default does not antialias."""
    import turboloader

    file = tempfile.NamedTemporaryFile(suffix=".tar")  # noqa: SIM115
    with tarfile.open(file.name, "w", format=tarfile.USTAR_FORMAT, dereference=True) as archive:
        for number, path in enumerate(paths):
            archive.add(path, f"{number}.jpg")
    options = {"image_size": 224, "output_format": "pytorch", "train_aug": True, "antialias": antialias}
    loader = turboloader.DataLoader(file.name, BATCH, threads, True, turboloader.ImageNetNormalize(), **options)
    return lambda file=file: sum(len(images) for images, _ in loader)
