import pytest

import stoker
from tests.readers.annotated import test_voc, test_yolo_layouts
from tests.readers.annotated.label_trees import column, write


@pytest.mark.parametrize(
    ("files", "labels", "edit", "edited"),
    [
        (test_yolo_layouts.LAYOUTS["roboflow"], [[1]], ("valid/labels/c.txt", test_yolo_layouts.CAT), [[0]]),
        (test_voc.LAYOUTS["roboflow"][0], [[2, 1]], ("valid/b.xml", test_voc.xml(test_voc.thing("fox"))), [[1]]),
    ],
    ids=["yolo", "voc"],
)
def test_label_files_in_a_bucket_are_read_and_an_edit_is_noticed(bucket, tmp_path, files, labels, edit, edited):
    url = bucket.put_tree(write(tmp_path, files), "set")
    assert column(stoker.read(url, split="val"), "labels") == column(stoker.read(f"{url}/valid"), "labels") == labels

    bucket.put(f"set/{edit[0]}", edit[1].encode())

    assert column(stoker.read(url, split="val"), "labels") == edited
