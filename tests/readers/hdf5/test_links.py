from collections import Counter

import h5py
import pytest

from stoker import read_hdf5

LEVELS = 30


@pytest.fixture
def opened(monkeypatch):
    """How often each link is followed."""
    counts, get = Counter(), h5py.Group.get

    def counting(group, name):
        counts[group.file.filename, h5py.h5o.get_info(group.id).addr, name] += 1
        assert counts.total() < 5000
        return get(group, name)

    monkeypatch.setattr(h5py.Group, "get", counting)
    return counts


def write_levels(path, second_link):
    with h5py.File(path, "w") as file:
        group = file
        for _ in range(LEVELS):
            inner = group.create_group("a")
            group["b"], inner["up"] = second_link(inner), file["/"]
            group = inner
        group["x"] = [4, 5, 6]


@pytest.mark.parametrize("link", ["hard", "soft", "external"])
def test_groups_that_are_each_linked_twice_are_read_once(tmp_path, opened, link):
    links = {
        "hard": lambda group: group,
        "soft": lambda group: h5py.SoftLink(group.name),
        "external": lambda group: h5py.ExternalLink("a.h5", group.name),
    }
    write_levels(tmp_path / "a.h5", links[link])

    data = read_hdf5(tmp_path / "a.h5")

    assert set(opened.values()) == {1}
    assert {name: data.column(name).tolist() for name in data.schema} == {"a/" * LEVELS + "x": [4, 5, 6]}


@pytest.mark.parametrize("wanted", ["b/a/" * (LEVELS // 2) + "x", "b/b"])
def test_any_of_their_names_can_be_asked_for(tmp_path, wanted):
    write_levels(tmp_path / "a.h5", lambda group: group)

    ((name, value),) = read_hdf5(tmp_path / "a.h5", wanted)[1].items()

    assert name.startswith(wanted)
    assert value == 5


def test_groups_that_all_link_to_each_other_are_read_once(tmp_path, opened):
    for own in range(14):
        with h5py.File(tmp_path / f"{own}.h5", "w") as file:
            file["x"] = [own]
            file.update({f"to{other}": h5py.ExternalLink(f"{other}.h5", "/") for other in range(14)})

    data = read_hdf5(tmp_path / "0.h5")

    assert set(opened.values()) == {1}
    assert sorted(data[0].values()) == list(range(14))


def test_a_group_with_a_few_names_is_there_under_each(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["g/x"] = [1, 2]
        file["h"], file["s"], file["g/self"] = file["g"], h5py.SoftLink("/g"), file["g"]

    assert read_hdf5(tmp_path / "a.h5")[1] == {"g/x": 2, "h/x": 2, "s/x": 2}
