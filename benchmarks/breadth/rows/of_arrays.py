"""Files of arrays, and `Dataset.cache`."""

import itertools
from functools import cache, partial

import h5py
import numpy as np
import torch
from PIL import Image

import stoker
from benchmarks.breadth.workload import Contest, Goal, Items, epoch, loops, torch_loaders, workload
from stoker.readers.hdf5 import alike

RANDOM = np.random.default_rng(0)
LABELLED = ("x", "y")


def floats(*shape):
    """Of few distinct values, so that they compress as measurements do."""
    return RANDOM.integers(0, 256, shape, np.uint8).astype(np.float32)


def first_batch(make):
    return lambda: next(iter(make())) is not None


def opening(read, items, batch_size=64, **options):
    """From nothing to the first shuffled batch."""
    ours = first_batch(lambda: stoker.Loader(read(), batch_size, shuffle=True, to="torch"))
    plain = first_batch(lambda: torch.utils.data.DataLoader(items(), batch_size, shuffle=True, **options))
    return Contest(ours, {"DataLoader, 0 workers": plain})


def npy_files(folder, shapes):
    for number, shape in enumerate(shapes):
        np.save(folder / f"{number:05}.npy", floats(*shape))


def loaded_files(folder):
    paths = sorted(folder.glob("*.npy"))
    return Items(len(paths), lambda row: np.load(paths[row]))


@workload("A folder of .npy files", "read_npy", Goal.OWN, {"256 B": (1500, 64), "600 kB": (192, 150_000)})
def npy_folder(size, folder):
    npy_files(folder, [size[1:]] * size[0])
    return loops(stoker.read_npy(folder), loaded_files(folder), 32)


@workload("Ragged .npy files, padded", "read_npy", Goal.OWN, {"8 wide": (1000, 8), "256 wide": (256, 256)})
def ragged_npy(size, folder):
    npy_files(folder, [(length, size[1]) for length in RANDOM.integers(20, 400, size[0])])

    def padded(arrays):
        return torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, arrays)), batch_first=True)

    data = stoker.read_npy(folder).cast(array=stoker.Sequence())
    return loops(data, loaded_files(folder), 32, {"collate_fn": padded})


@workload("Opening a folder with `read`", "read", Goal.OPENING, {"200 .npy files": 200, "5,000": 5000})
def opening_npy(count, folder):
    npy_files(folder, [(64,)] * count)
    return opening(partial(stoker.read, folder), partial(loaded_files, folder))


@workload("One large .npy file", "read_npy", Goal.OWN, {"rows of 64 B": (20_000, 16), "of 100 kB": (1000, 25_000)})
def one_npy(shape, folder):
    npy_files(folder, [shape])
    mapped = np.load(folder / "00000.npy", mmap_mode="r")
    return loops(stoker.read_npy(folder / "00000.npy"), Items(len(mapped), lambda row: np.array(mapped[row])), 64)


@workload("Opening a .npy file", "read_npy", Goal.OPENING, {"2,000 rows": 2000, "500,000": 500_000})
def opening_one_npy(count, folder):
    npy_files(folder, [(count, 16)])

    def items():
        mapped = np.load(folder / "00000.npy", mmap_mode="r")
        return Items(count, lambda row: np.array(mapped[row]))

    return opening(partial(stoker.read_npy, folder / "00000.npy"), items)


@workload("Rows of many .npy files", "read_npy", Goal.OWN, {"8 files": 8, "500": 500})
def npy_parts(count, folder):
    each = 8000 // count
    npy_files(folder, [(each, 512)] * count)
    parts = [np.load(path, mmap_mode="r") for path in sorted(folder.iterdir())]
    items = Items(8000, lambda row: np.array(parts[row // each][row % each]))
    return loops(stoker.read_npy(folder, sample="row"), items, 64)


for title, save, goal in (("An", np.savez, Goal.OWN), ("A compressed", np.savez_compressed, Goal.LIBRARY)):

    @workload(f"{title} .npz file", "read_npy", Goal.OWN, {"rows of 64 B": (10_000, 16), "of 2 kB": (3000, 512)})
    def one_npz(shape, folder, save=save):
        save(folder / "all.npz", x=floats(*shape), y=np.arange(shape[0]))
        x, y = map(np.load(folder / "all.npz").get, LABELLED)
        return loops(stoker.read_npy(folder / "all.npz"), Items(len(y), lambda row: (x[row], y[row])), 64)

    @workload(f"{title} .npz file a sample", "read_npy", goal, {"256 B": (400, 64), "40 kB": (128, 10_000)})
    def npz_folder(size, folder, save=save):
        for number in range(size[0]):
            save(folder / f"{number:05}.npz", x=floats(size[1]), y=number)
        paths = sorted(folder.iterdir())

        def item(row):
            with np.load(paths[row]) as archive:
                return archive["x"], archive["y"]

        return loops(stoker.read_npy(folder), Items(len(paths), item), 32)


def hdf5_rows(path, length):
    """Each worker opens the file once, and keeps its datasets."""
    datasets = cache(lambda worker: [h5py.File(path)[name] for name in LABELLED])

    def item(row):
        worker = torch.utils.data.get_worker_info()
        return [dataset[row] for dataset in datasets(worker and worker.id)]

    return Items(length, item)


def write_hdf5(path, x, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=x, **options)
        file["y"] = np.arange(len(x))


for title, rows, compression, goal in (
    ("contiguous", None, None, Goal.OWN),
    ("a row a chunk", 1, None, Goal.OWN),
    ("h5py's own chunks", True, None, Goal.OWN),
    ("gzip, a row a chunk", 1, "gzip", Goal.LIBRARY),
    ("gzip, 32 rows a chunk", 32, "gzip", Goal.LIBRARY),
    ("lzf, a row a chunk", 1, "lzf", Goal.LIBRARY),
    ("lzf, 32 rows a chunk", 32, "lzf", Goal.LIBRARY),
):

    @workload(f"HDF5, {title}", "read_hdf5", goal, {"rows of 64 B": (4000, 16), "of 8 kB": (512, 2048)})
    def hdf5_numbers(shape, folder, rows=rows, compression=compression):
        chunks = rows if rows is None or rows is True else (rows, shape[1])
        write_hdf5(folder / "all.h5", floats(*shape), chunks=chunks, compression=compression)
        return loops(stoker.read_hdf5(folder / "all.h5"), hdf5_rows(folder / "all.h5", shape[0]), 64)


@workload("HDF5, text", "read_hdf5", Goal.OWN, {"40 letters": 10, "4,000": 1000})
def hdf5_text(words, folder):
    write_hdf5(folder / "all.h5", [f"{row % 1000:03} " * words for row in range(4000)], dtype=h5py.string_dtype())
    stored = hdf5_rows(folder / "all.h5", 4000)
    items = Items(4000, lambda row: ((pair := stored[row])[0].decode(), pair[1]))
    return loops(stoker.read_hdf5(folder / "all.h5"), items, 64)


@workload("HDF5, ragged rows, padded", "read_hdf5", Goal.OWN, {"up to 50": 50, "up to 2,000": 2000})
def hdf5_ragged(most, folder):
    rows = np.array([np.arange(length, dtype="i4") for length in RANDOM.integers(1, most, 3000)], object)
    write_hdf5(folder / "all.h5", rows, dtype=h5py.vlen_dtype("i4"))

    def padded(pairs):
        x, y = zip(*pairs, strict=True)
        return torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, x)), batch_first=True), torch.tensor(y)

    return loops(stoker.read_hdf5(folder / "all.h5"), hdf5_rows(folder / "all.h5", 3000), 64, {"collate_fn": padded})


def hdf5_files(folder):
    paths = sorted(folder.glob("*.h5"))

    def item(row):
        with h5py.File(paths[row]) as file:
            return [file[name][()] for name in LABELLED]

    return Items(len(paths), item)


@workload("An HDF5 file a sample", "read_hdf5", Goal.OWN, {"256 B": (200, 64), "400 kB": (128, 100_000)})
def hdf5_folder(size, folder):
    for number in range(size[0]):
        write_hdf5(folder / f"{number:05}.h5", floats(1, size[1]))
    return loops(stoker.read_hdf5(folder, sample="file"), hdf5_files(folder), 32)


def hdf5_afresh(source, **options):
    """As a new process would, which has seen no file like these."""
    alike._FORMS.clear()
    return stoker.read_hdf5(source, **options)


@workload("A gzip HDF5 file a sample, first epoch", "read_hdf5", Goal.LIBRARY, {"256 B": 64, "400 kB": 100_000})
def hdf5_first_epoch(width, folder):
    for number in range(64):
        write_hdf5(folder / f"{number:05}.h5", floats(1, width), compression="gzip")

    def ours():
        return epoch(stoker.Loader(hdf5_afresh(folder, sample="file"), 16, shuffle=True, to="torch"))

    return Contest(ours, torch_loaders(hdf5_files(folder), 16))


@workload("Opening HDF5, a file a sample", "read_hdf5", Goal.OPENING, {"100 files": 100, "1,000": 1000})
def opening_hdf5_folder(count, folder):
    for number in range(count):
        write_hdf5(folder / f"{number:05}.h5", floats(1, 64))
    return opening(partial(hdf5_afresh, folder, sample="file"), partial(hdf5_files, folder))


@workload("Opening an HDF5 file", "read_hdf5", Goal.OPENING, {"2,000 rows": 2000, "500,000": 500_000})
def opening_hdf5(count, folder):
    write_hdf5(folder / "all.h5", floats(count, 16))
    return opening(partial(hdf5_afresh, folder / "all.h5"), partial(hdf5_rows, folder / "all.h5", count))


@workload("An HDF5 group a sample", "from_dataset", Goal.USERS, {"256 B": (500, 64), "100 kB": (256, 25_000)})
def hdf5_groups(size, folder):
    with h5py.File(folder / "all.h5", "w") as file:
        for number in range(size[0]):
            file[f"{number}/x"], file[f"{number}/y"] = floats(size[1]), number
    opened = cache(lambda worker: h5py.File(folder / "all.h5"))

    def item(row):
        worker = torch.utils.data.get_worker_info()
        return {name: opened(worker and worker.id)[f"{row}/{name}"][()] for name in LABELLED}

    return loops(stoker.from_dataset(Items(size[0], item)), Items(size[0], item), 32)


def features(sample):
    return {"x": np.log1p(sample["x"]), "y": sample["y"]}


def thumbnail(sample):
    return {"x": np.array(Image.fromarray(sample["x"]).resize((160, 160), Image.NEAREST)), "y": sample["y"]}


CACHED = {
    "16 floats": (features, lambda: floats(5000, 16)),
    "160-pixel images": (thumbnail, lambda: RANDOM.integers(0, 256, (512, 32, 32, 3), np.uint8)),
}


def kept_in_maps(function, x, folder):
    """Each sample is made when it is first needed, and kept in a memory-mapped file."""
    folder.mkdir()
    like = function({"x": x[0], "y": 0})["x"]
    kept = np.memmap(folder / "x", like.dtype, "w+", shape=(len(x), *like.shape))
    labels, made = (np.memmap(folder / name, dtype, "w+", shape=len(x)) for name, dtype in (("y", int), ("made", bool)))

    def item(row):
        if not made[row]:
            kept[row], labels[row] = function({"x": x[row], "y": row}).values()
            made[row] = True
        return np.array(kept[row]), labels[row]

    return Items(len(x), item)


@workload("`cache`, later epochs", "Dataset.cache", Goal.OWN, CACHED)
def cached(size, folder):
    function, x = size[0], size[1]()
    data = stoker.from_arrays(x=x, y=np.arange(len(x))).map(function).cache(folder=folder, version=1)
    return loops(data, kept_in_maps(function, x, folder / "plain"), 64)


@workload("`cache`, the epoch that fills it", "Dataset.cache", Goal.USERS, CACHED)
def filling(size, folder):
    function, x, turns = size[0], size[1](), itertools.count()
    data = stoker.from_arrays(x=x, y=np.arange(len(x))).map(function)

    def ours(**options):
        fresh = data.cache(folder=folder, version=next(turns))
        return epoch(stoker.Loader(fresh, 64, shuffle=True, to="torch", **options))

    def plain(name):
        return torch_loaders(kept_in_maps(function, x, folder / str(next(turns))), 64)[name]()

    return Contest(ours, {name: partial(plain, name) for name in torch_loaders(x, 64)}, partial(ours, workers=0))
