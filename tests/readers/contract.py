"""What every reader promises.

A reader's test file subclasses `ReaderContract` and gives a fixture `case`: a dataset of at least
six samples, and for some of its columns the list of right values, from an independent source.
"""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from stoker import Loader
from stoker.readers.format import Rereadable
from stoker.readers.ndarrays.by_row import ByRow
from stoker.readers.registry import FORMATS
from stoker.readers.sharded import ShardedSource
from tests.samples import assert_same


def listing_loader(data, expected, batch_size, **options):
    return Loader(
        data,
        batch_size,
        fields={name: name for name in [*expected, "index", "valid"]},
        collate=dict.fromkeys(expected, list),
        **options,
    )


def check(batch, expected, rows):
    for name, values in expected.items():
        for actual, row in zip(batch[name], rows, strict=True):
            np.testing.assert_array_equal(actual, values[row], err_msg=f"{name}, row {row}")
            assert np.shape(actual) == np.shape(values[row])


class ReaderContract:
    def test_each_row_holds_its_values(self, case):
        data, expected = case

        assert {len(values) for values in expected.values()} == {len(data)}
        check({name: [sample[name] for sample in data] for name in expected}, expected, range(len(data)))

    def test_rows_may_be_unsorted_and_repeated(self, case):
        data, expected = case
        rows = [len(data) - 1, 0, 3, 3, 1, 0, 4]

        (batch,) = listing_loader(data.subset(rows), expected, len(rows))

        check(batch, expected, rows)

    def test_many_threads_read_at_once(self, case):
        data, expected = case
        loader = listing_loader(data, expected, 5, shuffle=True)

        with ThreadPoolExecutor(8) as pool:
            batches = list(pool.map(lambda epoch: loader.batch(epoch, 0), range(32)))

        for batch in batches:
            check(batch, expected, batch["index"])

    def test_it_pickles_after_being_read(self, case):
        data, expected = case
        data[0]

        (batch,) = listing_loader(pickle.loads(pickle.dumps(data)), expected, len(data))

        check(batch, expected, range(len(data)))

    def test_arrays_are_in_native_byte_order_and_the_callers_to_change(self, case):
        data, expected = case

        for value in data[2].values():
            if isinstance(value, np.ndarray):
                assert value.dtype.isnative
                value[...] = 0

        check({name: [data[2][name]] for name in expected}, expected, [2])

    def test_shuffled_ranks_deliver_each_sample_once(self, case):
        data, expected = case
        seen = []

        for rank in range(3):
            for batch in listing_loader(data, expected, 2, shuffle=True, rank=rank, world_size=3, workers=2):
                check(batch, expected, batch["index"])
                seen += batch["index"][batch["valid"]].tolist()

        assert sorted(seen) == list(range(len(data)))

    def test_a_copy_resumes_where_it_stopped(self, case):
        data, expected = case
        loader = listing_loader(data, expected, 2, shuffle=True)
        batches = iter(loader)
        next(batches), next(batches)
        resumed = listing_loader(pickle.loads(pickle.dumps(data)), expected, 2, shuffle=True)

        resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))

        assert_same(list(resumed), list(batches))

    def test_shard_bounds_rise_from_zero_to_the_length_and_no_shard_spans_two_files(self, case):
        for source in [source for source in case[0].tree.sources() if hasattr(source, "shard_bounds")]:
            bounds = source.shard_bounds()

            assert (bounds.dtype, bounds[0], bounds[-1]) == (np.int64, 0, len(source))
            assert (np.diff(bounds) > 0).all()
            if isinstance(source, ShardedSource | ByRow):
                files = list(map(source.locate, range(len(source))))
                assert bounds[1:-1].tolist() == [row for row in range(1, len(files)) if files[row] != files[row - 1]]

    def test_a_bundle_can_keep_the_options_that_change_values(self, case):
        tree = case[0].tree
        formats = [format for format in FORMATS if str(tree.locate(0)).endswith(format.suffixes)]
        sources = [source for source in tree.sources() if isinstance(source, Rereadable)]

        kept = {option for source in sources for option in source.reader_options(list(source.schema))}

        # Only volumes are turned.
        unused = set() if "volume" in case[0].schema else {"orient"}
        assert {option for format in formats for option in format.value_options} - unused <= kept
