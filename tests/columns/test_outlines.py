"""Instance masks equal pycocotools' own, followed by the same steps on a `Mask`."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageOps

import stoker
from stoker import transforms as T
from stoker.columns.objects.outlines import Outlines
from stoker.columns.records import Crop

coco = pytest.importorskip("pycocotools.mask")
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def random_object(rng, height, width):
    """A segmentation, and pycocotools' mask of it."""
    centre, reach = rng.random(2) * (width, height), rng.choice([3, 15, 80])
    polygons = [
        (centre + rng.uniform(-reach, reach, (rng.integers(3, 9), 2))).round(1).ravel().tolist()
        for _ in range(rng.integers(1, 4))
    ]
    encoded = coco.merge(coco.frPyObjects(polygons, height, width))
    mask = coco.decode(encoded)
    edges = np.flatnonzero(np.diff(mask.ravel("F"), prepend=0))
    plain = {"size": [height, width], "counts": np.diff(edges, prepend=0, append=mask.size).tolist()}
    return [polygons, polygons, encoded, plain][rng.integers(4)], mask


class Outlined:
    """Pictures with `count` objects, whose masks are also the columns m0, m1 and so on."""

    def __init__(self, count, drawn=False):
        rng = np.random.default_rng(count)
        self.sizes, self.drawn = rng.integers(30, 70, (2, 8)), drawn
        self.objects = [[random_object(rng, *size) for _ in range(count)] for size in self.sizes.T.tolist()]
        self.schema = {"image": stoker.Image(), "masks": stoker.ObjectMasks(), "number": stoker.PerObject()}
        self.schema |= {f"m{number}": stoker.Mask() for number in range(count)}

    def __len__(self):
        return len(self.objects)

    def read(self, rows, names):
        objects, sizes = [self.objects[row] for row in rows], self.sizes[:, rows]
        masks = [np.array([mask for _, mask in own]) for own in objects]
        columns = {
            "image": [np.zeros((*size, 3), np.uint8) for size in sizes.T],
            "masks": masks if self.drawn else Outlines.of([[form for form, _ in own] for own in objects], sizes),
            "number": [np.arange(len(own)) for own in objects],
        }
        return {name: columns[name] if name in columns else [own[int(name[1:])] for own in masks] for name in names}


STEPS = [
    T.RandomResizedCrop(41),
    T.Resize((97, 23)),
    T.Resize(36),
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomCrop(33, pad_if_needed=True),
    T.CenterCrop((50, 20)),
    T.RandomCrop(45, padding=(21, 22, 23, 24), fill=9),
    T.RandomCrop(20, padding=10, padding_mode="reflect"),
    T.RandomRotate90(),
    T.RandomRotation(40),
    T.RandomApply([T.RandomAffine(10, scale=(0.7, 1.3)), T.Resize(30)]),
]


@pytest.mark.parametrize("seed", range(40))
def test_any_chain_gives_the_masks_that_it_gives_for_a_mask(seed):
    rng = np.random.default_rng(seed)
    steps = [STEPS[number] for number in rng.integers(len(STEPS), size=seed % 6)]
    count = 10 if seed % 4 == 0 else 3
    data = stoker.Dataset(Outlined(count, drawn=seed % 7 == 0)).transform(*steps)

    for sample in data:
        expected = np.array([sample[f"m{number}"] for number in range(count)])
        assert sample["masks"].dtype == np.uint8
        np.testing.assert_array_equal(sample["masks"], expected[sample["number"]])
        assert not np.delete(expected, sample["number"], axis=0).any()


def test_a_batch_is_padded_with_empty_masks():
    data = stoker.Dataset(Outlined(3)).transform(T.RandomResizedCrop(24, scale=(0.05, 0.3)), T.RandomHorizontalFlip())

    for batch in stoker.Loader(data, 4, fields=None, workers=2):
        for slot, count in enumerate(np.asarray(batch["masks_length"])):
            expected = [batch[f"m{number}"][slot] for number in np.asarray(batch["number"][slot, :count])]
            np.testing.assert_array_equal(batch["masks"][slot, :count], np.reshape(expected, (-1, 24, 24)))
            assert not batch["masks"][slot, count:].any()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_masks_turn_as_their_photo_does(orientation):
    form, mask = random_object(np.random.default_rng(1), 30, 50)
    photo = Image.fromarray(np.ascontiguousarray(mask))
    photo.getexif()[0x0112] = orientation

    (drawn,) = Outlines.of([[form]], [[30], [50]], [orientation]).realize()

    assert mask.any()
    np.testing.assert_array_equal(drawn[0], ImageOps.exif_transpose(photo))


def drawn(segmentation, height=2, width=3):
    return Outlines.of([[segmentation]], [[height], [width]]).realize()[0][0].tolist()


@pytest.mark.parametrize("counts", [[1, 2, 3], "123", b"123", [1, 1, 0, 1, 3, 0], np.uint32([1, 2, 3])])
def test_run_lengths_go_down_the_columns(counts):
    assert drawn({"size": [2, 3], "counts": counts}) == [[0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize("polygons", [[], [[]], [[0, 0]], [[0, 0, 3, 2]], [[9, 9, 12, 9, 12, 12]]])
def test_polygons_that_enclose_nothing_give_an_empty_mask(polygons):
    assert drawn(polygons) == [[0, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    "segmentation",
    [
        *({"counts": counts} for counts in ([1, 2, 4], [1, 2], [], [7, -1], [2.5, 3.5], [2**64, 6], None, [[6]])),
        *({"counts": counts} for counts in ("", "124", "12S", "1 23", "é", "o" * 40 + "0", "O7")),
        {"counts": [1, 2, 3], "size": [3, 2]},
        *([[0, 0, 1, 0, bad, 1]] for bad in (np.nan, np.inf, 1e12, -3e9, "x", None)),
        [[0, 0, 1, 0, 1]],
        [0, 0, 1, 0, 1, 1],
        [[0, 0, 9e5, 9e5] * 500],
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_pycocotools_would_trust_is_refused(segmentation):
    with pytest.raises(stoker.DataError, match="a mask's"):
        drawn(segmentation)


def test_overlaid_masks_keep_their_places_and_dropped_ones_are_not_drawn():
    left = Outlines.of([[{"counts": [1, 2, 3]}, {"counts": "damaged"}]], [[2], [3]])
    right = Outlines.around([np.uint8([[[1, 1], [0, 255]]])])
    size = np.array([[2], [5]])
    placed = [each.then(Crop(each.sizes(), size, np.array([[0], [-x]]))) for each, x in [(left, 0), (right, 3)]]

    both = pickle.loads(pickle.dumps(Outlines.overlaid(placed).kept([np.array([True, False, True])])))

    assert both.realize()[0].tolist() == [[[0, 1, 0, 0, 0], [1, 0, 0, 0, 0]], [[0, 0, 0, 1, 1], [0, 0, 0, 0, 1]]]


def test_masks_of_another_size_than_their_image_are_refused():
    with pytest.raises(stoker.DataError, match="masks are 3x2, and their image is 6x4"):
        stoker.ObjectMasks().follow(np.ones((1, 2, 3), np.uint8), Crop(np.array([4, 6]), np.array([1, 1]), np.zeros(2)))


def test_threads_draw_the_same_masks():
    source = Outlined(10)
    column = source.read(np.arange(8), ["masks"])["masks"]

    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: column.realize(), range(8)):
            for masks, own in zip(result, source.objects, strict=True):
                np.testing.assert_array_equal(masks, [mask for _, mask in own])


def test_a_hundred_objects_on_a_large_photo_take_only_the_memory_of_the_result():
    column = Outlines.of([[[[9.0, 9.0, 5900.0, 20.0, 3000.0, 3900.0]]] * 100], [[4000], [6000]])
    column = column.then(lambda sizes, slots: T.Resize((200, 300)).draw(sizes, None))

    tracemalloc.start()
    (masks,) = column.realize()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < masks.nbytes + 4e6
    assert masks.mean() == pytest.approx(0.477, abs=0.01)
