import builtins
import io
import os
from concurrent.futures import ThreadPoolExecutor

from stoker.integrations.file_calls import noted


def functions():
    return builtins.open, io.open, os.open, os.listdir, os.scandir


def test_each_thread_is_told_of_its_own_calls_and_the_last_to_leave_puts_the_functions_back(tmp_path):
    before, mine, others = functions(), [], []

    def listing():
        with noted(lambda *call: others.append(call)):
            os.listdir(tmp_path)

    with ThreadPoolExecutor(1) as pool, noted(lambda *call: mine.append(call)):
        pool.submit(listing).result()
        (tmp_path / "a").write_text("text")

    assert mine == [("open", tmp_path / "a")]
    assert others == [("listdir", tmp_path)]
    assert functions() == before
