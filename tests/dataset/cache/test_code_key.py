"""The user's code is part of a cache's key: an edit gives the new values, and anything else finds the old cache."""

import json
import os
import random
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import stoker
from stoker import Loader, StokerError
from tests.samples import write_classes

ROWS = 20
PLAIN = list(range(ROWS))
EDITED = [*range(7), 107, *range(8, ROWS)]
START = f"""
import argparse, dataclasses, enum, functools, random, re, threading, types
import numpy as np, stoker
from stoker import Action
base = stoker.from_arrays(x=np.arange({ROWS}))
def bump(x, by):
    return dict(x=x + by * (x == 7))
"""
#: In each, BY is 0 before the edit and 100 after it. Row 7 is none of those that are compared afresh.
PROGRAMS = {
    "lambda": "data = base.map(lambda s: bump(s['x'], BY))",
    "batches": "data = base.map_batch(lambda b: bump(b['x'], BY))",
    "keyword": "f = lambda a0=0, a100=0: a100\ndata = base.map(lambda s: bump(s['x'], f(aBY=100)))",
    "helper": "def by(): return BY\ndef more(): return by()\ndata = base.map(lambda s: bump(s['x'], more()))",
    "later helper": "data = base.map(lambda s: bump(s['x'], by()))\ndef by(): return BY",
    "comprehension": "K = BY\ndata = base.map(lambda s: bump(s['x'], sum([K for _ in 'a'])))",
    "table": "T = {'a': [np.array([BY])]}\ndata = base.map(lambda s: bump(s['x'], T[min(T)][0][0]))",
    "entry": "T = {'by': BY}\ndata = base.map(lambda s: bump(s['x'], T['by']))",
    "long list": "T = [{'by': (0,)}] * 2000 + [{'by': (BY,)}]\ndata = base.map(lambda s: bump(s['x'], *T[-1]['by']))",
    "code in a long list": "T = [0] * 2000 + [lambda: BY]\ndata = base.map(lambda s: bump(s['x'], T[-1]()))",
    "order": "T = dict.fromkeys([BY, 100 - BY][::-1], 0)\ndata = base.map(lambda s: bump(s['x'], list(T)[1]))",
    "view": "T = {'by': BY}.values()\ndata = base.map(lambda s: bump(s['x'], max(T)))",
    "read-only": "T = types.MappingProxyType({'by': BY})\ndata = base.map(lambda s: bump(s['x'], T['by']))",
    "unused generators": """
        options = dict(by=BY, unused=[random.Random(), np.random.default_rng(), np.random.RandomState()])
        data = base.map(lambda s: bump(s['x'], dict(options)['by']))
    """,
    "albumentations": """
        import albumentations as A
        resize = A.Compose([A.Resize(BY + 1, 1)])
        data = base.map(lambda s: bump(s['x'], len(resize(image=np.zeros((2, 2, 3), 'u1'))['image']) - 1))
    """,
    "default": "data = base.map(lambda s, by=BY: bump(s['x'], by))",
    "keyword default": "data = base.map(lambda s, *, by=BY: bump(s['x'], by))",
    "closure": "data = base.map((lambda by: lambda s: bump(s['x'], by))(BY))",
    "partial": "data = base.map(functools.partial(lambda by, s: bump(s['x'], by), BY))",
    "partial's extras": "data = base.map(functools.partial(lambda s, **more: bump(s['x'], **more), by=BY))",
    "namespace": "args = argparse.Namespace(by=BY)\ndata = base.map(lambda s: bump(s['x'], args.by))",
    "handed on": "args = argparse.Namespace(by=BY)\ndata = base.map(lambda s: bump(s['x'], **vars(args)))",
    "pattern": "p = re.compile('BY')\ndata = base.map(lambda s: bump(s['x'], int(p.pattern)))",
    "enum": "E = enum.Enum('E', {'A': BY})\ndata = base.map(lambda s, e=E.A: bump(s['x'], e.value))",
    "lru_cache": "by = functools.lru_cache(lambda: BY)\ndata = base.map(lambda s: bump(s['x'], by()))",
    "decorated": "by = np.errstate()(lambda: BY)\ndata = base.map(lambda s: bump(s['x'], by()))",
    "by its name": "def by(): return BY\ndata = base.map(lambda s: bump(s['x'], globals()['by']()))",
    "assigned into": """
        def made(box):
            box['by'] = BY
            return box
        def fn(s):
            box = {}
            made(box)['other'] = 1
            return bump(s['x'], box['by'])
        data = base.map(fn)
    """,
    "object": """
        class Fn:
            def __init__(self, by): self.by, self.lock = by, threading.Lock()
            def __call__(self, s):
                with self.lock:
                    return bump(s['x'], self.by)
        data = base.map(Fn(BY))
    """,
    "slots": """
        @dataclasses.dataclass(slots=True)
        class Fn:
            by: int
            def run(self, s): return bump(s['x'], self.by)
        data = base.map(Fn(BY).run)
    """,
    "kinds of method": """
        class Fn:
            K = BY
            @classmethod
            def k(cls): return cls.K
            @property
            def by(self): return self.k()
            @staticmethod
            def run(s): return bump(s['x'], Fn().by)
        data = base.map(Fn.run)
    """,
    "super": """
        class Base:
            def __getitem__(self, row): return bump(row, BY)
        class Rows(Base):
            def __len__(self): return len(base)
            def __getitem__(self, row): return super().__getitem__(row)
        data = stoker.from_dataset(Rows())
    """,
    "dataset": """
        class Rows:
            def __len__(self): return len(base)
            def __getitem__(self, row): return self.load(row)
            def load(self, row): return bump(row, BY)
        data = stoker.from_dataset(Rows())
    """,
    "list": "data = stoker.from_dataset([bump(row, BY) for row in range(len(base))])",
    "objects in a column": """
        cells = [argparse.Namespace(**bump(row, BY)) for row in range(len(base))]
        data = stoker.from_arrays(cell=cells).map(lambda s: {'x': s['cell'].x}).select('x')
    """,
    "step": """
        class Step:
            def bind(self, schema): return Action(lambda b, keys: bump(b['x'], BY), ('x',), {'x': stoker.Plain()})
        data = base.transform(Step())
    """,
    "source": """
        class Source:
            schema = {'x': stoker.Plain()}
            def __len__(self): return len(base)
            def stamp(self): return 'same'
            def read(self, rows, names): return bump(rows, BY)
        data = stoker.Dataset(Source())
    """,
    "cached twice": "data = base.map(lambda s: bump(s['x'], BY)).cache(version=1).select('x')",
}


def cell(text, names=None):
    """Run code as a notebook does, with no file of source."""
    names = {"__name__": "__main__"} if names is None else names
    exec(compile(("" if "base" in names else START) + textwrap.dedent(text), "<cell>", "exec"), names)
    return names


def values(data, **options):
    return np.concatenate(list(Loader(data, 4, fields="x", **options))).ravel().tolist()


def files(folder):
    return len(list(folder.rglob("*.stoker-cache")))


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_an_edit_that_changes_one_row_gives_the_new_value_and_a_comment_changes_nothing(program, tmp_path):
    def run(by, above=""):
        return values(cell(above + textwrap.dedent(program).replace("BY", by))["data"].cache(tmp_path, version="1"))

    assert (run("0"), run("100"), run("100", "# A comment.\n\n")) == (PLAIN, EDITED, EDITED)
    assert files(tmp_path) == 2


@pytest.mark.parametrize(
    "count",
    [
        "global calls; calls += 1",
        "seen.append(s)",
        "tally['n'] += 1",
        "tally[int(s['x'])] = 1",
        "fn.calls += 1",
        "counter.calls += 1",
        "counter.tick()",
    ],
)
def test_a_count_of_calls_is_no_part_of_the_key(count, tmp_path):
    names = cell(f"""
        class Counter:
            calls = 0
            def tick(self): self.calls += 1
        calls, seen, tally, counter = 0, [], {{'n': 0}}, Counter()
        def fn(s):
            {count}
            return s
        fn.calls = 0
    """)

    for _ in range(2):
        assert values(names["base"].map(names["fn"]).cache(tmp_path, version=1)) == PLAIN
    assert files(tmp_path) == 1


def test_a_count_that_the_code_reads_does_not_start_a_cache_in_each_epoch(tmp_path):
    names = cell("""
        calls = 0
        def fn(s):
            global calls
            calls += 1
            return {'x': s['x'] if calls else None}
    """)
    loader = Loader(names["base"].map(names["fn"]).cache(tmp_path, version=1), 4, workers=0)

    assert [len(list(loader)) for _ in range(3)] == [5] * 3
    assert (files(tmp_path), names["calls"]) == (1, ROWS)


@pytest.mark.parametrize("edit", ["def by(): return 100", "K = 100", "T['by'] = 100", "args.by = 100"])
def test_what_a_notebook_redefines_after_cache_counts_from_the_next_loop(edit):
    start = """
        K, T, args = 0, {'by': 0}, argparse.Namespace(by=0)
        def by(): return K + T['by'] + args.by
        data = base.map(lambda s: bump(s['x'], by())).cache(version=1)
    """
    names = cell(start)
    assert names["data"][1]["x"] == 1

    assert values(cell(edit, names)["data"]) == EDITED
    assert values(cell(start)["data"]) == PLAIN


def test_an_array_that_is_changed_after_cache_spoils_no_later_run():
    for by, expected in [(100, EDITED), (0, PLAIN)]:
        x = np.arange(ROWS)
        data = stoker.from_arrays(x=x).cache()
        x[7] += by

        assert values(data) == expected


SCRIPT = """
import argparse, json, os, stoker, numpy as np
import helpers

args = argparse.Namespace(rank=os.environ["RANK"], words=[{"a", "b", "c", "d"}] * 2000)

def fn(sample):
    from lazily import by
    with open("calls", "a") as file:
        file.write(".")
    odd = "e" in args.words or "e" in {"f", "g", "h"}
    return {"x": helpers.bump(sample["x"]) + by * (sample["x"] == 7) + odd}

if __name__ == "__main__":
    data = stoker.from_arrays(x=np.arange(20)).map(fn).cache(version="1")
    loader = stoker.Loader(data, 4, fields="x", workers=2, executor=os.environ["ON"], world_size=1)
    print(json.dumps(np.concatenate(list(loader)).ravel().tolist()))
"""


def test_a_script_finds_its_cache_on_any_rank_and_workers_until_a_module_is_edited(tmp_path):
    def run(on, rank, by=0, lazily=0, above=""):
        (tmp_path / "calls").write_text("")
        (tmp_path / "train.py").write_text(above + SCRIPT)
        (tmp_path / "helpers.py").write_text(f"{above}def bump(x):\n    '''{above}'''\n    return x + {by} * (x == 7)")
        (tmp_path / "lazily.py").write_text(f"by = {lazily}")
        env = {**os.environ, "PYTHONHASHSEED": rank, "RANK": rank, "ON": on}
        printed = subprocess.check_output([sys.executable, "-B", "train.py"], cwd=tmp_path, env=env)
        return json.loads(printed), len((tmp_path / "calls").read_text()) >= ROWS

    assert run("threads", "1") == (PLAIN, True)
    assert run("processes", "2", above="# A comment.\n") == (PLAIN, False)
    assert run("processes", "1", by=100) == (EDITED, True)
    assert run("threads", "1", lazily=100) == (EDITED, True)


def test_albumentations_finds_its_cache_whatever_order_a_set_has_in_this_process(tmp_path):
    import albumentations as A

    for order in (list, reversed):
        resize = A.Compose([A.Resize(1, 1)])
        resize[0]._key2func = dict(order(resize[0]._key2func.items()))
        shrunk = BASE.map(lambda s, resize=resize: {"x": resize(image=np.full((2, 2), s["x"], "u1"))["image"]})

        assert values(shrunk.cache(tmp_path, version=1)) == PLAIN
    assert files(tmp_path) == 1


def test_a_models_weights_are_part_of_the_key(tmp_path):
    import torch

    def run(by):
        model = torch.nn.Sequential(torch.nn.Embedding(ROWS, 1, dtype=torch.bfloat16), torch.nn.Dropout()).eval()
        model[0].weight.data[:, 0] = torch.tensor(by)
        embed = torch.no_grad()(lambda batch: {"x": model(torch.as_tensor(batch["x"])).float()})
        rows = torch.utils.data.Subset([{"x": row} for row in PLAIN], PLAIN)
        return values(stoker.from_dataset(rows).map_batch(embed).cache(tmp_path, version=1))

    assert (run(PLAIN), run(EDITED), run(EDITED), files(tmp_path)) == (PLAIN, EDITED, EDITED, 2)


class Noisy:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __len__(self):
        return ROWS

    def __getitem__(self, row):
        return {"x": row + self.rng.random()}


BASE = stoker.from_arrays(x=np.arange(ROWS))
RANDOM = {
    "numpy": lambda: BASE.map(lambda s: {"x": s["x"] + np.random.rand()}),
    "seldom": lambda: BASE.map(lambda s: {"x": -s["x"] - 1 if random.random() < 0.05 else s["x"]}),
    "one row": lambda: BASE.map(lambda s: {"x": random.randint(0, 1) if s["x"] == 7 else s["x"]}),
    "unseeded": lambda: BASE.map_batch(lambda b: {"x": np.random.default_rng().permutation(b["x"])}),
    "own generator": lambda: stoker.concat(*[stoker.from_dataset(Noisy())] * 2),
}


@pytest.mark.parametrize(("name", "executor"), [*((name, "threads") for name in RANDOM), ("numpy", "processes")])
def test_random_code_is_refused_and_none_of_its_draws_is_kept(name, executor, tmp_path):
    with pytest.raises(StokerError, match=r"would freeze one draw.*Call cache"):
        values(RANDOM[name]().cache(tmp_path, version=1), on_error="replace", workers=1, executor=executor)

    assert not files(tmp_path)


def test_code_that_seeds_itself_from_the_row_is_cached(tmp_path):
    made = []

    def noise(sample):
        made.append(1)
        np.random.seed(sample["x"])
        return {"x": np.random.randint(1000) + np.random.default_rng(sample["x"]).integers(1000)}

    expected = [np.random.RandomState(x).randint(1000) + np.random.default_rng(x).integers(1000) for x in PLAIN]
    for _ in range(2):
        made.clear()
        assert values(BASE.map(noise).cache(tmp_path, version=1)) == expected
    assert len(made) == 3


def test_code_that_reads_another_dataset_finds_its_cache_again(tmp_path):
    write_classes(tmp_path / "pictures", {"cat": 3})
    program = f"""
        other = stoker.read_images({str(tmp_path / "pictures")!r})
        data = base.map(lambda s: bump(s['x'], int(other[1]['label'])))
    """
    for _ in range(2):
        assert values(cell(program)["data"].cache(tmp_path, version=1)) == PLAIN
    assert files(tmp_path) == 1
