"""Later epochs read JPEGs from remembered marks, and nothing that happens to the index changes a pixel."""

import multiprocessing
import os
import shutil
import stat
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

import stoker
from stoker import DataError
from stoker import transforms as T
from stoker.core.errors import Refusal
from stoker.kernels import jpeg_index, native
from stoker.kernels.pictures import Finish
from stoker.storage.cache.inventory import items_in
from tests.kernels.jpegs import SAMPLINGS, jpeg, oriented, real_jpegs
from tests.kernels.references import by_pillow, decoded, random_moves, upright
from tests.samples import assert_same, photo

pytestmark = pytest.mark.skipif(
    native.chosen() == "plain" or sys.platform == "win32", reason="only the native decoder has an index, on POSIX"
)
CROP = [("crop", 40, 70, 50, 60)]


@pytest.fixture(params=native.available()[:-1])
def vectors(request, monkeypatch):
    """Each instruction set. The plain twins have no index."""
    monkeypatch.setenv("STOKER_KERNELS", request.param)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The index's folder. Its stand-in is the test's own too."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return next(jpeg_index.folders())


@cache
def photos(count=12):
    return [jpeg(photo(120, 160, seed), SAMPLINGS[seed % 5], quality=95) for seed in range(count)]


@cache
def copies(count):
    """Files that differ only in what follows their end, with about 700 bytes of marks each."""
    content = jpeg(np.random.default_rng(0).integers(0, 256, (960, 32, 3), dtype=np.uint8), "4:4:4", quality=90)
    return [content + number.to_bytes(2) for number in range(count)]


def hits(contents, moves=CROP, mode="RGB"):
    """How many were read from marks. All have to be right."""
    before = native.engine().marked
    pictures, paths = decoded(contents, moves, mode=mode)
    for content, picture in zip(contents, pictures, strict=True):
        assert np.array_equal(picture, by_pillow(upright(content, mode), moves)), moves
    assert paths == {"native": len(contents)}
    return native.engine().marked - before


def quick_hits(contents):
    before = native.engine().marked
    decoded(contents, [("crop", 0, 0, 8, 8)])
    return native.engine().marked - before


def reopen():
    """As a new process would."""
    jpeg_index._opened.cache_clear()


def test_any_geometry_on_any_sampling_orientation_and_restart_interval(vectors):
    rng = np.random.default_rng(0)
    for seed in range(120):
        options = {"quality": int(rng.choice([85, 95, 100])), "optimize": bool(rng.integers(2))}
        options |= {"restart_marker_blocks": int(rng.choice([0, 0, 1, 3, 17, 200])), "exif": oriented(seed % 8 + 1)}
        content = jpeg(photo(*rng.integers(150, 260, 2), seed), SAMPLINGS[seed % 5], **options)
        assert hits([content]) == 0
        hits([content])
        assert hits([content], []) == 1
        for mode in ("RGB", "RGB", "L"):
            hits([content], random_moves(rng, *upright(content).size[::-1]), mode)


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_every_quality_with_the_largest_values_and_the_longest_codes(vectors, sampling):
    rng = np.random.default_rng(0)
    pixels = photo(200, 260)
    pixels[100:150] = rng.integers(0, 2, (50, 260, 3)) * 255
    pixels[160:] = (rng.integers(0, 2, (5, 33, 3)) * 255).repeat(8, 0).repeat(8, 1)[:, :260]
    contents = [jpeg(pixels, sampling, quality=q, optimize=q % 2 == 1) for q in (*range(25, 95, 7), *range(95, 101))]

    assert [hits(contents), hits(contents, [])] == [0, len(contents)]


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_every_first_column_and_row(sampling):
    content = jpeg(photo(130, 130), sampling, quality=100)

    found = [hits([content], [("crop", n, n, min(n % 23 + 1, 130 - n), min(n % 37 + 1, 130 - n))]) for n in range(130)]

    assert found == [0] + [1] * 129


def test_the_real_jpegs(shared):
    rng = np.random.default_rng(0)
    contents = [path.read_bytes() for path in real_jpegs(shared) if "imagenet" in path.parts][::2]
    found = 0
    for content in contents:
        quick_hits([content])
        found += hits([content], random_moves(rng, *upright(content).size[::-1]))

    assert found > 0.9 * len(contents)


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("reduction", [2, 4, 8])
def test_fast_decode_gives_the_same_pixels_in_every_epoch(vectors, sampling, reduction, monkeypatch):
    content = jpeg(photo(300, 333), sampling, quality=90)
    moves = [("crop", 21, 75, 256, 240), ("resize", 256 // reduction, 240 // reduction, "bilinear")]
    before = native.engine().marked

    epochs = [decoded([content], moves, fast_decode=True)[0] for _ in range(2)]
    monkeypatch.setenv("STOKER_JPEG_INDEX", "off")
    epochs.append(decoded([content], moves, fast_decode=True)[0])

    assert_same(epochs[0], epochs[2])
    assert_same(epochs[1], epochs[2])
    assert native.engine().marked == before + 1


@pytest.mark.parametrize("case", ["whole", "middle", "many restarts", "a corner of a large file"])
def test_where_marks_may_not_pay_they_wait_for_a_second_read(folder, case):
    noise = np.random.default_rng(0).integers(0, 256, (800, 800, 3), dtype=np.uint8)
    content, moves = {
        "whole": (photos()[0], []),
        "middle": (photos()[0], [("crop", 10, 30, 100, 100)]),
        "many restarts": (jpeg(photo(120, 160), "4:2:0", quality=95, restart_marker_blocks=1), CROP),
        "a corner of a large file": (jpeg(noise, "4:2:0", quality=90), CROP),
    }[case]

    assert hits([content], moves) == 0
    assert (folder / "entries-1").stat().st_size == 16
    assert [hits([content], moves), hits([content], moves)] == [0, 1]


def test_files_that_were_read_once_give_way_in_a_full_table(monkeypatch):
    monkeypatch.setenv("STOKER_JPEG_INDEX", "1.1MB")
    decoded([photos()[0] + number.to_bytes(2) for number in range(12000)], [("crop", 56, 76, 8, 8)])

    assert [hits(photos()), hits(photos())] == [0, 12]


def test_reading_files_once_stores_nothing_of_them(folder, tmp_path):
    for number, content in enumerate(photos()):
        (path := tmp_path / f"{number}é.jpg").write_bytes(content)
        assert np.array_equal(stoker.imread(path, "RGB"), upright(content))

    assert (folder / "entries-1").stat().st_size == 16


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_a_wide_picture_with_more_marks_a_row(sampling):
    content = jpeg(photo(70, 2700), sampling, quality=95)

    assert sum(hits([content], [("crop", 20, left, 40, 90)]) for left in range(0, 2600, 130)) == 19


def test_a_file_that_was_checked_is_not_taken_for_the_next():
    engine, (first, second) = native.engine(), photos()[:6:5]
    table = np.array([[(0, n, 0, n, 0, n, 0, 0, n) for n in (120, 160)]], np.int32)

    def rendered(content):
        out = np.empty((120, 160, 3), np.uint8)
        assert engine.render_jpeg(content, False, table, [out], *Finish("nearest").native_arguments())
        return out

    for between in (list, lambda: rendered(second), lambda: hits([second]), lambda: engine.whole_jpeg(second[:-2])):
        assert engine.whole_jpeg(first)
        between()
        assert np.array_equal(rendered(first), upright(first).convert("RGB"))


def outcome(items, moves):
    try:
        pictures, paths = decoded(items, moves)
    except DataError as error:
        return str(error)
    return pictures.tobytes(), dict(paths)


def test_a_file_changed_under_the_same_name_size_and_time_is_another_file(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    path, kinds = tmp_path / "a.jpg", set()
    for number in range(300):
        content = bytearray(photos()[number % 5])
        path.write_bytes(content)
        os.utime(path, (0, 0))
        outcome([str(path)], CROP)
        content[rng.integers(len(content)) if number % 10 else -1 - number // 10] ^= 1 << rng.integers(8)
        path.write_bytes(content)
        os.utime(path, (0, 0))
        with monkeypatch.context() as patch:
            patch.setenv("STOKER_JPEG_INDEX", "off")
            expected = outcome([str(path)], CROP)
        before = native.engine().marked

        assert outcome([str(path)], CROP) == expected
        assert native.engine().marked == before
        assert outcome([str(path)], CROP) == expected
        kinds.add("error" if isinstance(expected, str) else next(iter(expected[1])))

    assert kinds == {"error", "native", "pillow"}


@pytest.mark.parametrize("name", ["slots-1", "entries-1"])
@pytest.mark.parametrize("harm", ["bits", "noise", "zeros", "cut", "emptied", "shifted"])
@pytest.mark.parametrize("reopens", [False, True])
def test_a_damaged_index_changes_nothing_and_mends_itself(folder, name, harm, reopens):
    hits(photos())
    rng = np.random.default_rng(0)
    stored = np.fromfile(folder / name, np.uint8)
    if harm == "bits":
        stored[rng.choice(stored.nonzero()[0], 30)] ^= rng.integers(1, 256, 30, dtype=np.uint8)
    if harm == "noise":
        stored[stored != 0] = rng.integers(1, 256, np.count_nonzero(stored))
    harmed = {"zeros": stored * 0, "cut": stored[: len(stored) // 9], "emptied": stored[:0], "shifted": stored[3:]}
    harmed.get(harm, stored).tofile(folder / name)
    if reopens:
        reopen()

    assert hits(photos()) < 12
    assert hits(photos()) == 12


def test_no_byte_of_an_entry_goes_unchecked(folder):
    quick_hits(photos()[:1])
    slots, entries = ((folder / name).read_bytes() for name in ("slots-1", "entries-1"))
    for place in range(16, len(entries)):
        (folder / "slots-1").write_bytes(slots)
        (folder / "entries-1").write_bytes(entries[:place] + bytes([entries[place] ^ 1]) + entries[place + 1 :])

        assert quick_hits(photos()[:1]) == 0, place


def test_another_files_sound_entry_is_not_taken(folder):
    hits(copies(2) * 2, [])
    stored = (folder / "entries-1").read_bytes()
    middle = (len(stored) + 16) // 2
    (folder / "entries-1").write_bytes(stored[:16] + stored[middle:] + stored[16:middle])

    assert hits(copies(2), []) == 0


def test_an_index_that_is_deleted_in_use_is_not_missed(folder):
    hits(photos()[:6])
    shutil.rmtree(folder)

    assert hits(photos()) == 6
    reopen()
    assert [hits(photos()), hits(photos())] == [0, 12]


def in_threads(start):
    with ThreadPoolExecutor(3) as pool:
        return sum(pool.map(hits, [photos(60)[n::6] for n in range(start, start + 3)]))


def test_threads_and_processes_write_at_once_and_share_what_they_wrote():
    photos(60)
    hits(copies(1), [])
    epochs = []
    for _ in range(2):
        with multiprocessing.get_context("fork").Pool(3) as pool:
            epochs.append(pool.map(in_threads, [0, 3, 0]))

    # Two writers may, very seldom, take the same slot.
    assert min(epochs[1]) >= 29
    assert hits(photos(60)) >= 59


def test_a_dataset_larger_than_the_index_keeps_its_share_of_hits(folder, monkeypatch):
    monkeypatch.setenv("STOKER_JPEG_INDEX", "1.1MB")
    contents, rng = copies(2000), np.random.default_rng(0)

    first, *later = (quick_hits([contents[n] for n in rng.permutation(2000)]) for _ in range(3))

    assert 1e6 < sum(path.stat().st_size for path in folder.iterdir()) <= 1.1e6
    assert first == 0
    assert 800 < later[0] == later[1] < 1800
    # Once it has been full for hours, it makes way for other files.
    assert [hits(photos()), hits(photos())] == [0, 0]
    os.utime(folder / "entries-1", (0, time.time() - 4 * 3600))
    assert [hits(photos()) for _ in range(3)] == [0, 11, 12]


def test_the_table_grows_past_its_first_level():
    contents = [photos()[0] + number.to_bytes(2) for number in range(9000)]

    assert quick_hits(contents) == 0
    # Two keys in one bucket may have the same tag, and then only the later is kept.
    assert quick_hits(contents) > 8980


def with_small_files_only():
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    return [hits(photos()), hits(photos())]


def test_a_write_that_fails_fails_nothing_else():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert max(pool.apply(with_small_files_only)) < 12

    hits(photos())
    assert hits(photos()) == 12


def test_a_disk_that_is_nearly_full_is_left_alone(folder, monkeypatch):
    monkeypatch.setattr(jpeg_index, "room", lambda folder: 5_000_000)

    assert [hits(photos()), hits(photos())] == [0, 0]
    assert sum(path.stat().st_size for path in folder.iterdir()) < 100


@pytest.mark.parametrize("fault", ["not a folder", "open to others", "a link", "not local"])
def test_a_cache_folder_that_will_not_do_has_a_stand_in(folder, fault, tmp_path, monkeypatch):
    folder.parent.mkdir(parents=True)
    if fault == "not a folder":
        folder.parent.rmdir()
        folder.parent.touch()
    elif fault == "open to others":
        folder.mkdir()
        folder.chmod(0o777)
    elif fault == "a link":
        folder.symlink_to(tempfile.mkdtemp())
    else:
        index = native._module.Index
        monkeypatch.setattr(index, "is_local", staticmethod(lambda path: path != bytes(folder.parent)))

    assert [hits(photos()), hits(photos())] == [0, 12]
    assert list(folder.glob("*")) == []
    assert items_in_index()[-1].path.parent == tmp_path


def test_with_nowhere_to_keep_it_there_is_no_index(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STOKER_CACHE", str(tmp_path / "file"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "file"))

    assert [hits(photos()), hits(photos())] == [0, 0]


def items_in_index():
    return [item for item in items_in() if item.kind == "jpegs"]


def test_it_is_private_small_listed_and_cleared(folder):
    folder.parent.mkdir(parents=True)
    folder.parent.chmod(0o777)
    hits(photos())

    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600, 0o600]
    assert (folder / "entries-1").stat().st_size < sum(map(len, photos())) / 40
    (item,) = items_in_index()
    item.clear()
    assert not folder.exists()


def test_nothing_is_kept_when_it_is_off_or_for_tiny_files(cache_home, monkeypatch):
    assert hits([jpeg(photo(32, 32), "4:2:0")] * 2, []) == 0
    monkeypatch.setenv("STOKER_JPEG_INDEX", "0")
    assert hits(photos() * 2) == 0

    assert not cache_home.exists()


def test_a_setting_that_is_not_a_size_is_refused(monkeypatch):
    monkeypatch.setenv("STOKER_JPEG_INDEX", "lots")

    with pytest.raises(Refusal, match="STOKER_JPEG_INDEX is 'lots'"):
        decoded(photos())


@pytest.mark.parametrize("stored", ["files", "tar"])
def test_a_loaders_batches_do_not_depend_on_the_index(stored, tmp_path, folder, monkeypatch):
    (tmp_path / "photos").mkdir()
    with tarfile.open(tmp_path / "photos.tar", "w") as archive:
        for number, content in enumerate(photos()):
            (tmp_path / "photos" / f"{number}.jpg").write_bytes(content)
            archive.add(tmp_path / "photos" / f"{number}.jpg", f"{number}.jpg")
    data = stoker.read_images(tmp_path / "photos") if stored == "files" else stoker.read(tmp_path / "photos.tar")
    name = next(name for name, kind in data.schema.items() if isinstance(kind, stoker.Image))

    def epochs():
        loader = stoker.Loader(data.transform(T.RandomResizedCrop(32)), 4, shuffle=True, fields=name, workers=0)
        return np.array([list(loader) for _ in range(3)])

    before = native.engine().marked
    indexed = epochs()
    monkeypatch.setenv("STOKER_JPEG_INDEX", "off")

    assert_same(indexed, epochs())
    assert native.engine().marked - before == 24
