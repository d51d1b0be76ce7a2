import json

import pytest

from stoker.doctor import Finding, Report


def test_findings_are_ranked_and_reports_join():
    note, warning, error = (Finding(name, name, "message", ["a.jpg"], "fix()") for name in ("note", "warning", "error"))

    report = Report([note, warning], subject="pets") + Report([error, warning], stages={"decode": 0.002})

    assert report.findings == (error, warning, note) and not report.ok
    assert json.loads(json.dumps(report.to_dict()))["findings"][0] == {
        "kind": "error",
        "severity": "error",
        "message": "message",
        "files": ["a.jpg"],
        "fix": "fix()",
    }
    assert str(report).startswith("pets\n1 error, 1 warning, 1 note\n\nERROR error\n    message\n    - a.jpg\n")
    assert str(report).endswith("decode     2.00 ms  100%")


def test_the_summary_is_short_and_cannot_drive_the_terminal():
    files = ["\x1b[2Jcat.jpg", "caf\udce9.jpg", "a\nERROR \u202egpj.b", *map(str, range(1000))]

    text = str(Report([Finding("empty_file", "error", "Empty.", files)]))

    assert "\x1b" not in text and r"\x1b[2Jcat.jpg" in text and "and 1,000 more" in text
    assert r"a\nERROR \u202egpj.b" in text
    assert len(text.encode().splitlines()) == 8


def test_an_unknown_severity_is_refused():
    with pytest.raises(ValueError, match="error, warning, note"):
        Finding("kind", "fatal", "message")
