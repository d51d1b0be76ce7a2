"""The strains on threads and processes. tests/loading/executors/test_ray.py runs them on Ray."""

import traceback
from itertools import product

import pytest

from tests.faults.apart import apart
from tests.faults.strains import STRAINS, STRAINS_APART, STRAINS_OF_PROCESSES

EXECUTORS = ("threads", "processes")
CASES = [*product(STRAINS, EXECUTORS), *product(STRAINS_OF_PROCESSES, ["processes"])]


@pytest.mark.parametrize(("strain", "executor"), CASES)
def test_the_executor_bears_it(strain, executor, tmp_path):
    try:
        strain(executor, tmp_path)
        return
    except Exception:
        # Some of the names are not valid text, and xdist crashes on a report that holds one.
        failure = traceback.format_exc().encode(errors="backslashreplace").decode()
    pytest.fail(failure, pytrace=False)


@pytest.mark.parametrize("executor", EXECUTORS)
@pytest.mark.parametrize("strain", STRAINS_APART)
def test_in_a_process_of_its_own(strain, executor, tmp_path):
    print(apart(strain, executor, tmp_path))
