import numpy as np
import pytest

from stoker import DataError, Loader, SampleError, StokerWarning, from_arrays, read_table
from tests.readers.contract import ReaderContract


class TestContract(ReaderContract):
    @pytest.fixture
    def case(self):
        x = np.arange(20).reshape(10, 2)
        expected = {"x": [x[n : n + 3] for n in range(7)], "x_next": [x[n + 3 : n + 4] for n in range(7)]}
        return from_arrays(x=x).windows(3, horizon=1), expected


def test_one_to_twenty_five_gives_three_inputs_and_two_labels():
    data = from_arrays(x=np.arange(1, 26)).windows(3, horizon=2, stride=5)

    ((inputs, labels),) = Loader(data, 5, fields=("x", "x_next"))

    assert inputs.tolist() == data.column("x").tolist() == [[n, n + 1, n + 2] for n in (1, 6, 11, 16, 21)]
    assert labels.tolist() == data.column("x_next").tolist() == [[n, n + 1] for n in (4, 9, 14, 19, 24)]
    assert (data.schema["x"].shape, data.schema["x_next"].shape) == ((3,), (2,))
    assert list(map(len, data.split(3, 2))) == [3, 2]


def test_windows_stay_within_groups_whose_rows_alternate():
    table = read_table({"city": list("babababc"), "t": range(8), "day": list("mmttwwff")})

    with pytest.warns(StokerWarning, match="1 groups in 'city' have fewer than 3 rows"):
        data = table.windows(2, horizon=1, group="city")

    assert [(s["city"], s["t"].tolist(), s["day_next"]) for s in data] == [
        ("b", [0, 2], ["w"]),
        ("b", [2, 4], ["f"]),
        ("a", [1, 3], ["w"]),
    ]
    assert sorted(map(len, data.split(0.5, 0.5, group="city"))) == [1, 2]


@pytest.mark.parametrize("options", [{}, {"stride": 3, "horizon": 1}])
def test_windows_that_share_rows_are_not_split_by_row(options):
    with pytest.raises(DataError, match="overlap"):
        from_arrays(x=range(20)).windows(3, **options).split(0.5, 0.5)


def test_steps_run_before_the_rows_are_put_together():
    data = from_arrays(x=range(4)).map(lambda sample: {"y": sample["x"] * 10}).windows(2, horizon=1)

    assert next(iter(Loader(data, 2, fields="y_next"))).tolist() == [[20], [30]]


def test_too_few_rows_raise():
    with pytest.raises(DataError, match="takes 5 rows, and the dataset has 4"):
        from_arrays(x=range(4)).windows(3, horizon=2)


def test_real_prices_give_windows_for_each_stock(shared):
    data = read_table(shared / "tables/stocks.csv").windows(12, horizon=1, group="symbol")

    assert len(data) == 560 - 5 * 12
    assert data[0]["price"][:2].tolist() == [39.81, 36.35]


def test_windows_refuse_the_gaps_of_a_random_split():
    data = from_arrays(x=range(8), part=[0] * 4 + [1] * 4)

    for rows in (data.split(0.5, 0.5)[0].select("x"), data.folds(2)[0][0]):
        with pytest.raises(DataError, match="would have gaps"):
            rows.windows(2)
    assert data.split(0.5, 0.5, group="part")[0].windows(4)[0]["x"].tolist() in ([0, 1, 2, 3], [4, 5, 6, 7])


def test_a_column_that_map_adds_cannot_pass_for_the_horizon():
    data = from_arrays(x=range(4)).map(lambda sample: {"x_next": -1}).windows(1, horizon=1)

    with pytest.raises(SampleError, match="windows add 'x_next'"):
        data[0]
