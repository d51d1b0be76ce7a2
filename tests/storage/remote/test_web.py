from urllib.parse import quote

import pytest

import stoker
from stoker import DataError
from tests.samples import assert_same, encoded, photo

NAMES = ["100%/a%20b #?.png", "big cat/café 1.png", "big cat/deep/a+b&c.png", "dog/[1].png"]


@pytest.fixture
def pets(site):
    for seed, name in enumerate([*NAMES, "dog/@eaDir/small.png"]):
        (path := site.folder / "my pets" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded(photo(8, 8, seed), "PNG"))
    return site.folder / "my pets"


@pytest.mark.parametrize("redirects", [True, False])
@pytest.mark.parametrize("ending", ["my%20pets", "my%20pets/", "my pets", "my%20pets/**/*.png", "my%20pets/*"])
def test_a_web_folder_gives_the_rows_that_it_gives_on_disk(site, pets, ending, redirects):
    site.redirects = redirects

    data = stoker.read_images(f"{site.url}/{ending}")

    assert data.classes == ["100%", "big cat", "dog"]
    assert data.column("path").tolist() == NAMES
    assert_same([data[row]["image"] for row in range(4)], [photo(8, 8, seed) for seed in range(4)])
    assert data.tree.root.fingerprint() == stoker.read_images(pets).tree.root.fingerprint()


@pytest.mark.parametrize("local_copy", [False, True])
def test_the_names_of_single_files_are_decoded_too(site, pets, local_copy):
    data = stoker.read_images([f"{site.url}/{quote(f'my pets/{name}')}" for name in NAMES], local_copy=local_copy)

    assert data.column("path").tolist() == NAMES
    assert_same([data[row]["image"] for row in range(4)], [photo(8, 8, seed) for seed in range(4)])


def test_a_table_names_the_files_of_a_web_folder_as_it_does_those_on_disk(site, pets):
    (pets / "labels.csv").write_text("file,count\nbig cat/café 1.png,5\n", "utf-8")

    data = stoker.read_images(f"{site.url}/my%20pets/labels.csv", path="file")

    assert_same(data[0]["image"], photo(8, 8, 1))


@pytest.mark.parametrize("status", [403, 404, 503])
@pytest.mark.parametrize("ending", ["", "/", "/*/*.png", "/**/*.png"])
def test_a_subfolder_that_fails_is_refused(site, pets, ending, status):
    site.failures["/my pets/big cat"] = status

    with pytest.raises(DataError, match="big%20cat"):
        stoker.read_images(f"{site.url}/my%20pets{ending}")


def test_a_subfolder_that_is_not_asked_for_may_fail(site, pets):
    site.failures["/my pets/big cat"] = 404

    assert len(stoker.read_images(f"{site.url}/my%20pets/d*/*.png", labels=False)) == 1


def test_classes_are_not_numbered_without_a_training_folder_that_fails(site):
    for name in ["train/ant", "train/bee", "train/cat", "val/bee", "val/cat"]:
        (site.folder / name).mkdir(parents=True)
        (site.folder / name / "1.png").write_bytes(encoded(photo(8, 8), "PNG"))
    assert stoker.read_images(f"{site.url}/val").classes == ["ant", "bee", "cat"]

    for path, status in [("/train/ant", 404), ("/train", 503)]:
        site.failures = {path: status}
        with pytest.raises(DataError, match="train"):
            stoker.read_images(f"{site.url}/val")
