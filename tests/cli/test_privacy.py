"""What the commands print and write holds no secret of a URL, and is as private as the pictures in it."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import stoker
from stoker import doctor
from stoker.cli import main
from tests.cli.test_doctor_command import run
from tests.cli.test_masks_folders import report, write_pairs
from tests.cli.test_opening import QUICKLY, elsewhere  # noqa: F401
from tests.samples import write_classes
from tests.storage.remote.web import Site

SECRET = "hunter2"


@pytest.fixture
def pets(tmp_path):
    """With a copy, so that the doctor has thumbnails to show."""
    pets = write_classes(tmp_path / "pets", {"cat": 2, "dog": 2}, (16, 16))
    shutil.copyfile(pets / "cat/000.jpg", pets / "cat/copy.jpg")
    return pets


@pytest.fixture
def host(pets, tmp_path):
    site = Site(tmp_path / "site")
    shutil.copytree(pets, site.folder / "pets")
    write_pairs(site.folder / "cells")
    (site.folder / "labels.csv").write_text("file,age\ncat/000.jpg,1\ncat/001.jpg,\ngone.jpg,3\n")
    (site.folder / "empty.csv").touch()
    site.secret = SECRET
    with site:
        yield site.host


@pytest.mark.parametrize(
    "line",
    [
        *(f"{command} http://ada:SECRET@HOST/pets {' '.join(more)}" for command, more in QUICKLY.items()),
        "inspect http://HOST/labels.csv?token=SECRET",
        "inspect http://ada:SECRET@HOST/nothing",
        "doctor http://ada:SECRET@HOST/pets --table http://ada:SECRET@HOST/labels.csv --html a.html",
        "doctor http://ada:SECRET@HOST/pets --table http://HOST/labels.csv?X-Amz-Signature=SECRET --html a.html",
        "doctor http://HOST/labels.csv?token=SECRET --html a.html",
        "doctor http://ada:SECRET@HOST/empty.csv --html a.html",
        "doctor http://ada:SECRET@HOST/cells --html a.html",
    ],
)
@pytest.mark.parametrize("form", ["", "--json"])
def test_no_command_shows_a_secret(host, line, form, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", f"stoker {line} {form}".replace("HOST", host).replace("SECRET", SECRET).split())

    with pytest.raises(SystemExit) as ended:
        main()

    shown = "".join(capsys.readouterr()) + "".join(page.read_text() for page in Path().glob("*.html"))
    assert SECRET not in shown
    assert ended.value.code == 0 or "nothing" in line or "--table" in line or "empty" in line


def test_advice_is_followed_with_the_password(host):
    url = f"http://ada:{SECRET}@{host}/cells"

    assert report("preview", url)["mask_values"] == [1]
    assert f"masks='http://***@{host}/cells/masks'" in doctor.check_data(url).setup[1]


def test_no_cache_holds_a_secret(host, cache_home):
    for url in (f"http://ada:{SECRET}@{host}/pets", f"http://{host}/pets/cat/000.jpg?token={SECRET}"):
        stoker.read_images(url).cache()[0]

    assert SECRET not in run("cache").stdout
    assert not [path for path in cache_home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


def test_no_report_on_a_loop_holds_a_secret(tmp_path):
    def failing():
        yield [1.0]
        raise OSError(f"cannot reach https://ada:{SECRET}@example.invalid/a")

    def slow():
        while True:
            yield [len("at https://ada:hunter2@example.invalid/a") + sum(range(20_000))]

    reports = doctor.check_batches(failing) + doctor.profile(slow, batches=4)
    reports.write_html(tmp_path / "a.html")

    assert "https://***@" in str(reports)
    assert SECRET[:3] not in f"{reports} {reports.to_dict()} {(tmp_path / 'a.html').read_text()}"


@pytest.mark.parametrize("private", [None, "cat/000.jpg", "."])
def test_what_shows_a_private_picture_is_private(pets, private):
    usual = Path("usual")
    usual.touch()
    pets.parent.chmod(0o755)
    if private:
        (pets / private).chmod(0o700)

    run("doctor", pets, "--html", "report.html")
    run("preview", pets)
    run("preview", pets, "--copies", 1, "--flip")
    run("demo", pets, "--seconds", 0)

    written = ["report.html", "preview.png", "demo.png", "augmented/cat/000_001.png", "augmented/dog/000_001.png"]
    expected = [0o100600 if private else usual.stat().st_mode] * 4
    expected.append(0o100600 if private == "." else usual.stat().st_mode)
    assert [os.stat(name).st_mode for name in written] == expected


def test_what_shows_remote_pictures_is_private(host):
    run("doctor", f"http://ada:{SECRET}@{host}/pets", "--html", "report.html")
    run("preview", f"http://ada:{SECRET}@{host}/pets")

    assert {os.stat(name).st_mode & 0o777 for name in ("report.html", "preview.png")} == {0o600}
