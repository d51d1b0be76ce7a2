"""Training ResNet-50 in bf16 from generated JPEGs, with stoker, the drop-in and torch's loader, on ever more cores.

The GPU's wait is all that a run takes beyond the same steps on a batch that is already on it, so it needs no
synchronising within the loop. Without a GPU nothing is trained, and the table is of the loaders alone.
"""

import argparse
import contextlib
import itertools
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import torch
from torchvision import datasets, models, transforms

import stoker
import stoker.torch
from benchmarks.compare import machine
from stoker import transforms as T
from stoker.devices.cpus import cpu_share
from stoker.kernels import native
from tests.samples import encoded, photo

TONE = T.IMAGENET_MEAN, T.IMAGENET_STD
THREADS = torch.get_num_threads()


def write_photos(folder, count):
    """JPEGs of about ImageNet's size and weight. Most are links, so reading them costs no disk."""
    originals = [folder / f"{number}.original" for number in range(min(count, 128))]
    for number, path in enumerate(originals):
        path.write_bytes(encoded(photo(*((500, 375) if number % 4 == 0 else (375, 500)), number), quality=94))
    for label in range(min(count, 10)):
        (place := folder / "photos" / str(label)).mkdir(parents=True)
        for number in range(label, count, 10):
            (place / f"{number}.jpg").symlink_to(originals[number % len(originals)])
    return folder / "photos"


def loaders(folder, size, side, device):
    """For each contender, a function that makes its loader for a number of cores."""
    data = stoker.read_images(folder).transform(T.RandomResizedCrop(side), T.RandomHorizontalFlip(), T.Normalize(*TONE))
    form = {"to": "torch", "device": device, "fields": ("image", "label"), "shuffle": True}
    layout = "channels_last" if device.type == "cuda" else None
    steps = [transforms.RandomResizedCrop(side), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    items = datasets.ImageFolder(folder, transforms.Compose([*steps, transforms.Normalize(*TONE)]))
    options = {"shuffle": True, "pin_memory": device.type == "cuda", "persistent_workers": True}
    return {
        "stoker": lambda cores: stoker.Loader(data, size, memory_format=layout, **form),
        "drop-in": lambda cores: stoker.torch.DataLoader(items, size, num_workers=cores, **options),
        "torch": lambda cores: torch.utils.data.DataLoader(items, size, num_workers=cores, **options),
    }


def trainer(device):
    model = models.resnet50().to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def step(images, labels):
        images = images.to(device, non_blocking=True).contiguous(memory_format=torch.channels_last)
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            loss = torch.nn.functional.cross_entropy(model(images), labels.to(device, non_blocking=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def rate(loader, step, seconds):
    """Images a second, after a warm-up in which the workers start."""
    with contextlib.closing(batch for _ in itertools.count() for batch in loader) as batches:
        for share in (0.25, 0.75):
            start, count = time.perf_counter(), 0
            while not count or time.perf_counter() < start + share * seconds:
                images, labels = next(batches)
                step(images, labels)
                count += len(labels)
            if torch.cuda.is_available():
                torch.cuda.synchronize()
        return count / (time.perf_counter() - start)


def bind(cores):
    """Keep every thread of this process, and the workers that it starts, on these cores."""
    torch.set_num_threads(min(len(cores), THREADS))
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


def scaling(folder, deadline, rehearsing):
    """Print the table, and say whether every loader ran."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    on_a_gpu = device.type == "cuda"
    # No GPU of today gets to the end of 300 batches in one run, so no loader pays for starting an epoch.
    size, side, count = (4, 32, 8) if rehearsing else (256 if on_a_gpu else 64, 224, 256 * 300)
    contenders = loaders(write_photos(folder, count), size, side, device)
    trains = on_a_gpu or rehearsing
    step = trainer(device) if trains else lambda images, labels: None
    ready = [contenders["stoker"](1).batch(0, 0)]
    # cuDNN tries out its kernels in the first step.
    step(*ready[0])
    allowed = sorted(os.sched_getaffinity(0))[: cpu_share()]
    counts = [*(count for count in (1, 2, 4, 8) if count < len(allowed)), len(allowed)]
    longest = 0 if rehearsing else 14 if on_a_gpu else 8

    title = f"ResNet-50 on {torch.cuda.get_device_name() if on_a_gpu else 'the CPU'}" if trains else "Loading alone"
    names = [*["No loading"] * trains, *contenders]
    print(f"\n## {title}, batches of {size}\n\n{machine()}, torch {torch.__version__}, {native.chosen()} kernels.")
    print(f"The drop-in: {contenders['drop-in'](1).explain()}\n")
    print("Images a second" + (", and the share of time that the device waited." if trains else ". No GPU is here."))
    print(f"\n| Cores | {' | '.join(names)} |\n|---|{'---|' * len(names)}", flush=True)
    failed = False
    for done, cores in enumerate(counts):
        bind(allowed[:cores])
        seconds = min(longest, (deadline - time.monotonic()) / (len(counts) - done) / len(names))
        most = rate(ready, step, seconds) if trains else None
        cells = [f"{most:,.0f}"] if most else []
        for make in contenders.values():
            try:
                found = rate(make(cores), step, seconds)
                cells.append(f"{found:,.0f}" + (f" ({max(0, 1 - found / most):.1%})" if most else ""))
            except RuntimeError:
                # As torch's workers do where /dev/shm is small.
                traceback.print_exc()
                cells.append("failed")
                failed = True
        print(f"| {cores} | {' | '.join(cells)} |", flush=True)
    return not failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="train a few tiny steps on any device, as a trial")
    parser.add_argument("--seconds", type=float, default=400, help="about how long it may take")
    given = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STOKER_CACHE"] = str(Path(scratch, "cache"))
        sys.exit(0 if scaling(Path(scratch), time.monotonic() + given.seconds, given.rehearse) else 1)
