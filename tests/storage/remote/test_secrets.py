"""A URL's secret is sent to its server, and goes nowhere else."""

import shutil
import traceback
import warnings
import zipfile

import pytest

import stoker
from stoker import Loader, StokerError
from tests.faults import formats
from tests.samples import encoded, photo

SECRET, LEVELS = "hunter2", [10, 20, 30, 40]
FORMS = [
    "http://ada:{secret}@{host}/{name}",
    "http://{host}/{name}?token={secret}",
    "http://{host}/{name}?X-Amz-Date={secret}&X-Amz-Signature={secret}",
]


def table(folder, levels):
    (folder / "0.csv").write_text("level\n" + "".join(f"{level}\n" for level in levels))


CASES = [
    (formats.jpegs, ""),
    (formats.jpegs, "0.jpg"),
    (formats.npy, "0.npy"),
    (formats.npz, "0.npz"),
    (formats.hdf5, "0.h5"),
    (formats.tar, "0.tar"),
    (formats.tfrecord, "0.tfrecord"),
    (formats.dicom, ""),
    (formats.nifti, "0.nii.gz"),
    (table, "0.csv"),
]


def url_of(site, form, name, secret=SECRET):
    site.secret = secret
    return form.format(secret=secret, host=site.host, name=name)


def told_by(action):
    """All that the error holds, with the causes that a traceback would hide."""
    with pytest.raises(StokerError) as caught:
        action()
    texts, error = [], caught.value
    while error is not None:
        texts += [*traceback.format_exception(error), repr(error), repr(error.args), repr(vars(error))]
        error = error.__cause__ or error.__context__
    return "".join(texts)


def kept_in(folder):
    texts = []
    for path in folder.rglob("*"):
        texts += [bytes(path), path.read_bytes() if path.is_file() else b""]
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                texts += map(archive.read, archive.namelist())
    return b"".join(texts).decode("latin-1")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("write", "name"), CASES)
def test_no_secret_is_shown_or_kept_and_a_state_outlives_it(site, write, name, form, cache_home, caplog, capfd):
    write(site.folder, LEVELS)

    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        data = stoker.read(url_of(site, form, name), local_copy=True)
        loader = Loader(data.cache(), 1, workers=0)
        shown = [data, data.schema, data.tree.root.locate(0), loader, *loader, state := loader.state_dict()]
    renewed = stoker.read(url_of(site, form, name, "renewed"), local_copy=True)
    Loader(renewed.cache(), 1).load_state_dict(state)

    assert SECRET not in f"{shown}{data}{list(map(str, warned))}{caplog.text}{capfd.readouterr()}{kept_in(cache_home)}"


@pytest.mark.parametrize("form", FORMS[:2])
@pytest.mark.parametrize(("write", "name"), CASES)
def test_no_error_holds_a_secret(site, write, name, form):
    write(site.folder, LEVELS)
    url = url_of(site, form, name)
    data = stoker.read(url)

    for status in (403, 404, 503):
        site.failures["/"] = status
        told = told_by(lambda: stoker.read(url)) + ("" if write is table else told_by(lambda: data[0]))
        assert site.host in told
        assert SECRET not in told
    site.failures.clear()
    for path in site.folder.iterdir():
        path.write_bytes(b"" if write is table else b"\0" + path.read_bytes()[:40])
    assert SECRET not in told_by(lambda: stoker.read(url)[0])


@pytest.mark.parametrize("password", ["a/{}", "{}#a", "a?{}", "{}?a", "a@{}", "a {}", "[{}]"])
def test_a_password_that_should_have_been_escaped_is_not_shown(site, password):
    # Where the URL is cut at the wrong place, the user's name is taken for its host.
    url = f"http://127.0.0.1:{password.format(SECRET)}@{site.host}/a.csv"

    assert SECRET not in told_by(lambda: stoker.read_table(url))


@pytest.mark.parametrize("password", ["{}", "{}/a"])
def test_keys_that_a_library_takes_for_a_buckets_name_are_not_shown(bucket, password):
    url = f"s3://key:{password.format(SECRET)}@{bucket.name}/a.csv"

    assert SECRET not in told_by(lambda: stoker.read_table(url))


def test_a_failure_in_a_worker_process_holds_no_secret(site):
    formats.jpegs(site.folder, LEVELS)
    data = stoker.read_images(url_of(site, FORMS[0], ""))
    site.failures["/1.jpg"] = 403

    with Loader(data, 1, executor="processes", workers=1) as loader:
        assert loader.batch(0, 0)["path"] == ["0.jpg"]
        assert SECRET not in told_by(lambda: loader.batch(0, 1))


@pytest.mark.parametrize("form", FORMS)
def test_signed_urls_in_a_table_or_a_list_are_in_no_batch_and_may_be_renewed(site, form, tmp_path):
    for seed in range(2):
        (site.folder / f"{seed}.png").write_bytes(encoded(photo(8, 8, seed), "PNG"))

    def loaders(secret):
        urls = [url_of(site, form, f"{seed}.png", secret) for seed in (1, 0)]
        (tmp_path / "a.csv").write_text("url,count\n" + "".join(f"{url},5\n" for url in urls))
        rows = stoker.read_table(tmp_path / "a.csv")
        tables = [
            tmp_path / "a.csv",
            rows.subset([0, 1]),
            rows.select("url").with_columns(count=[5, 5]),
            stoker.concat(rows.subset([0]), rows.subset([1])),
            stoker.from_arrays(link=urls).rename(link="url"),
        ]
        return [Loader(data, 2) for data in (stoker.read(urls), *(stoker.read_images(t, path="url") for t in tables))]

    states = []
    for loader in loaders(SECRET):
        (batch,) = loader
        assert (batch["image"] == [photo(8, 8, 1), photo(8, 8, 0)]).all()
        assert SECRET not in str(batch)
        states.append(loader.state_dict())
    for loader, state in zip(loaders("renewed"), states, strict=True):
        loader.load_state_dict(state)


@pytest.mark.parametrize("form", FORMS[:2])
def test_an_archive_may_lie_behind_a_secret(site, form, tmp_path, cache_home):
    (tmp_path / "all").mkdir()
    formats.jpegs(tmp_path / "all", LEVELS)
    shutil.make_archive(site.folder / "all", "zip", tmp_path / "all")
    url = url_of(site, form, "all.zip")

    data = stoker.read_images(f"zip://::{url}", local_copy=True)

    assert data[1]["image"].max() == LEVELS[1]
    assert SECRET not in kept_in(cache_home) + told_by(lambda: stoker.read_images(f"zip://missing::{url}"))


def test_files_that_only_a_token_tells_apart_are_not_taken_for_each_other(site, tmp_path):
    site.tells = "date"
    for level in LEVELS[:2]:
        formats.npy(site.folder, [level] * 4)
        site.age()

        assert stoker.read_npy(f"{site.url}/0.npy?key={level}", local_copy=True)[0]["array"].max() == level


def test_a_state_is_refused_for_other_labels_beside_the_same_signed_urls(site):
    formats.jpegs(site.folder, LEVELS)
    urls = [url_of(site, FORMS[1], f"{row}.jpg") for row in range(2)]
    first, second = (stoker.read_images(stoker.from_arrays(url=urls, y=y), path="url") for y in ([0, 1], [1, 0]))

    assert first[1]["url"] == f"{site.url}/1.jpg"
    with pytest.raises(StokerError, match="dataset"):
        Loader(second, 1).load_state_dict(Loader(first, 1).state_dict())


def test_a_url_given_as_a_caches_folder_is_refused_without_its_secret():
    with pytest.raises(ValueError, match=r"cannot be a URL; got s3://\*\*\*@bucket/a"):
        stoker.from_arrays(x=[1]).cache(f"s3://key:{SECRET}@bucket/a")


@pytest.mark.parametrize("form", [*FORMS, "http://{host}/{name}?v=1&token={secret}"])
def test_a_table_is_joined_by_the_urls_that_the_pictures_were_read_from(site, form):
    formats.jpegs(site.folder, LEVELS)
    urls = [url_of(site, form, f"{row}.jpg") for row in range(4)]
    table = stoker.from_arrays(url=urls[::-1], level=LEVELS[::-1])

    for data in (stoker.read_images(urls), stoker.from_arrays(path=urls)):
        assert data.join(table, "url").column("level").tolist() == LEVELS
