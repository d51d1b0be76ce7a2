"""Values that are tuples, dicts, dataclasses or graphs."""

from collections import OrderedDict, defaultdict, namedtuple
from collections.abc import MutableMapping
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_sequence
from torch.utils.data import default_collate
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import DataLoader as GraphLoader

import stoker
from stoker import Loader, SampleError, from_arrays, from_dataset
from stoker.devices.nesting import to_device

Pair = namedtuple("Pair", "left right")


@dataclass(frozen=True, slots=True)
class Box:
    corners: object
    name: object

    def __post_init__(self):
        assert isinstance(self.name, str)


def nested(i):
    return {"pair": Pair(torch.full((2,), float(i)), (i, np.arange(3) + i)), "name": f"n{i}"}


def graphs(count=7):
    return [
        Data(x=torch.rand(n + 2, 3), edge_index=torch.randint(n + 2, (2, n)), y=torch.tensor([n % 2]))
        for n in range(count)
    ]


def first(data, size, **options):
    return Loader(data, size, **options).batch(0, 0)


def test_nested_values_collate_as_in_torch():
    ours = first(from_arrays(i=range(4)).map(lambda s: {"v": nested(s["i"])}), 4, fields="v", to="torch")
    theirs = default_collate([nested(i) for i in range(4)])

    assert (type(ours["pair"]), type(ours["pair"].right), ours["name"]) == (Pair, tuple, theirs["name"])
    torch.testing.assert_close(ours["pair"], theirs["pair"])


def test_dataclasses_collate_and_reach_the_device_with_their_text():
    boxes = [Box(np.full(4, i), f"box {i}") for i in range(3)]

    host, far = (first(from_arrays(box=boxes), 3, fields="box", to="torch", device=d) for d in ("cpu", "meta"))

    assert host.corners.tolist() == [[0] * 4, [1] * 4, [2] * 4]
    assert (type(far), far.corners.device.type, far.name) == (Box, "meta", ["box 0", "box 1", "box 2"])


def test_a_buffer_that_the_users_code_reuses_inside_a_tuple_is_copied():
    buffer = np.zeros(2)

    def fill(sample):
        buffer[:] = sample["i"]
        return {"v": (buffer, {"again": buffer})}

    values, inner = first(from_arrays(i=range(3)).map(fill), 3, fields="v", workers=0)

    assert values[:, 0].tolist() == inner["again"][:, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("odd", "complaint"),
    [
        ({"a": np.ones(2), "b": 1}, "of 'a', 'b'"),
        ({"a": np.ones(3)}, r"at \['a'\] has shape \(3,\)"),
        ({"a": (1, 2)}, "is a tuple"),
        (None, "NoneType"),
    ],
)
def test_a_value_of_another_form_is_named(odd, complaint):
    data = from_arrays(v=[{"a": np.ones(2)}, {"a": np.ones(2)}, odd])

    with pytest.raises(SampleError, match=f"(?s)row 2.*{complaint}.*collate="):
        first(data, 3)
    assert len(first(data, 3, collate={"v": list})["v"]) == 3


def test_a_column_that_is_declared_as_objects_stays_a_list():
    documents = [{"tags": ["a"], "n": 1}, None]
    data = from_arrays(about=documents).cast(about=stoker.Plain(dtype=object))

    assert first(data, 2, to="torch")["about"] == documents


def test_what_a_collate_function_gives_reaches_the_device():
    data = from_arrays(boxes=[np.ones((n, 4)) for n in (1, 2)])
    collate = {"boxes": lambda values: [{"boxes": value} for value in values]}

    targets = first(data, 2, fields="boxes", collate=collate, to="torch", device="meta")

    assert [(target["boxes"].device.type, len(target["boxes"])) for target in targets] == [("meta", 1), ("meta", 2)]


@pytest.mark.parametrize("make", [lambda items: from_arrays(graph=items), lambda items: from_dataset(items, "graph")])
def test_graphs_collate_into_the_batch_that_their_own_loader_gives(make):
    items = graphs()

    for ours, theirs in zip(Loader(make(items), 3, fields="graph", to="torch"), GraphLoader(items, 3), strict=True):
        assert isinstance(ours, Batch)
        torch.testing.assert_close(ours.to_dict(), theirs.to_dict())
        torch.testing.assert_close(ours[0].to_dict(), theirs[0].to_dict())

    far = first(make(items), 3, fields="graph", to="torch", device="meta")
    assert (far.num_graphs, {part.device.type for part in far.to_dict().values()}) == (3, {"meta"})
    assert items[0].x.device.type == "cpu"


def test_graphs_of_several_node_types_collate():
    items = [HeteroData(user={"x": torch.ones(n, 2)}, item={"x": torch.ones(1, 5)}) for n in (1, 3)]

    batch = first(from_arrays(graph=items), 2, fields="graph", to="torch")

    assert batch["user"].batch.tolist() == [0, 1, 1, 1]


def test_a_graph_with_an_attribute_that_the_first_lacks_is_named():
    items = graphs(2)
    items[1].edge_attr = torch.ones(1)

    with pytest.raises(SampleError, match=r"row 1.*edge_attr"):
        first(from_arrays(graph=items), 2)


def test_a_graph_with_a_node_type_that_the_first_lacks_is_named():
    nodes = {"x": torch.ones(1, 2)}

    with pytest.raises(SampleError, match=r"row 1.*item"):
        first(from_arrays(graph=[HeteroData(user=nodes), HeteroData(user=nodes, item=nodes)]), 2)


@pytest.mark.filterwarnings("ignore:Sparse invariant")
def test_graphs_with_sparse_adjacency_collate():
    items = [Data(x=torch.ones(n, 1), adj=torch.eye(n).to_sparse()) for n in (2, 3)]

    assert torch.equal(first(from_arrays(graph=items), 2, fields="graph", to="torch").adj.to_dense(), torch.eye(5))


def test_a_mapping_that_wraps_a_dict_is_not_written_to():
    class Record(MutableMapping):
        def __init__(self, **parts):
            self.parts = parts

        def __getitem__(self, key):
            return self.parts[key]

        def __setitem__(self, key, value):
            self.parts[key] = value

        def __iter__(self):
            return iter(self.parts)

        def __len__(self):
            return len(self.parts)

        __delitem__ = None

    records = [Record(n=1), Record(n=2)]

    assert first(from_arrays(v=records), 2, fields="v")["n"].tolist() == [1, 2]
    assert records[0]["n"] == 1


def test_any_nesting_moves_whole_and_is_left_as_it_was():
    one = torch.ones(1)
    batch = [
        (one, "text", None, 3),
        Pair(one, [np.arange(4)[::-1]]),
        OrderedDict(a=Box(one, "b")),
        defaultdict(list, a=one),
        MappingProxyType({"a": one}),
        graphs(1)[0],
        pack_sequence([one]),
    ]

    moved = to_device(batch, "meta")

    assert list(map(type, moved)) == list(map(type, batch))
    assert (moved[0][1:], moved[2]["a"].name, moved[3]["new"]) == (("text", None, 3), "b", [])
    tensors = [moved[0][0], moved[1].right[0], moved[2]["a"].corners, moved[3]["a"], moved[4]["a"], moved[5].x]
    assert {tensor.device.type for tensor in [*tensors, moved[6].data]} == {"meta"}
    assert all(tensor.is_cpu for tensor in (batch[2]["a"].corners, batch[3]["a"], batch[5].x, moved[6].batch_sizes))
