import os
import shutil

import pytest

from stoker.doctor import Report, check_data
from tests.doctor.report.browser import opened
from tests.samples import write_classes

CLASS = "<img src=x onerror=\"document.title='run'\">"
FILE = "\"><script>document.title='run'<\\script> &amp; {{ 7 * 7 }}.jpg"
STAGE = "</th><b>decode</b>"


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What Chromium makes of a report whose names are markup, with the page's own guard against scripts lifted."""
    root = write_classes(tmp_path_factory.mktemp("page") / "<i>pets", {CLASS: 3, "dog": 6}, (40, 60))
    shutil.copyfile(root / "dog/000.jpg", root / CLASS / FILE)
    (root / "dog" / os.fsdecode(b"caf\xe9.jpg")).touch()
    report = check_data(root) + Report(stages={"read": 0.001, STAGE: 0.004})
    report.write_html(path := root.parent / "report.html")
    with opened(path, bypass_csp=True, viewport={"width": 380, "height": 700}) as (page, requests):

        def each(selector, expression):
            return page.eval_on_selector_all(selector, f"all => all.map(e => {expression})")

        return {
            "report": report,
            "title": page.title(),
            "requests": [url for url in requests if url != path.as_uri() and not url.startswith("data:")],
            "injected": each("script, b, i, [onerror]", "e.tagName"),
            "text": page.inner_text("body"),
            "fixes": each("article pre", "e.textContent"),
            "pictures": each("img", "[e.alt, e.naturalWidth, e.naturalHeight]"),
            "classes": dict(each("#classes tr", "[e.cells[0].textContent, e.querySelector('.bar').offsetWidth]")),
            "stages": dict(each("#stages tr", "[e.cells[0].textContent, e.querySelector('.bar').offsetWidth]")),
            "width": page.evaluate("document.documentElement.scrollWidth"),
        }


def test_markup_in_names_and_labels_stays_text(seen):
    assert seen["injected"] == [] and seen["title"].startswith("stoker doctor")
    assert CLASS in seen["text"] and FILE in seen["text"] and "<i>pets" in seen["text"]
    assert r"caf\udce9.jpg" in seen["text"]
    assert seen["fixes"] == [finding.fix for finding in seen["report"].findings]


def test_the_page_needs_no_other_file_and_fits_a_phone(seen):
    assert seen["requests"] == [] and seen["width"] <= 380


def test_the_offenders_are_shown(seen):
    assert [(os.path.basename(name), *size) for name, *size in seen["pictures"]] == [
        (FILE, 60, 40),
        ("000.jpg", 60, 40),
    ]


def test_the_bars_are_in_proportion(seen):
    assert seen["classes"][CLASS] / seen["classes"]["dog"] == pytest.approx(4 / 7, abs=0.02)
    assert seen["stages"]["read"] / seen["stages"][STAGE] == pytest.approx(1 / 4, abs=0.02)


def test_of_many_classes_the_largest_and_smallest_are_drawn(tmp_path):
    Report(classes={"all": {f"class {n}.": n + 1 for n in range(1000)}}).write_html(tmp_path / "report.html")

    page = (tmp_path / "report.html").read_text()

    assert "class 0." in page and "class 999." in page and "class 500." not in page and "970 more" in page
