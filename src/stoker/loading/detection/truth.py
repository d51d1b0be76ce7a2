"""A dataset's own objects as COCO's ground truth, whichever format they were read from."""

from typing import Any

import numpy as np

from stoker.columns.deferred import realized
from stoker.columns.pending import Pending
from stoker.core.errors import DataError
from stoker.core.extras import require
from stoker.dataset.dataset import Dataset
from stoker.dataset.nodes.node import Draw
from stoker.loading.detection.results import Result, WayBack
from stoker.loading.detection.targets import Targeting

#: Masks and a map's images are held at their full size.
_AT_ONCE = 16


def truth_of(data: Dataset, targeting: Targeting) -> Any:
    """The objects go the way of predictions, so that both have the same ids and frame."""
    truth, way = require("pycocotools.coco", "detection").COCO(), WayBack(data, targeting, still=True)
    read, columns, classes = way.traced.reader(targeting.wanted), targeting.columns, targeting.classes
    images: dict[Any, Result] = {}
    objects, names = list[Result](), {}
    for start in range(0, len(data), _AT_ONCE):
        rows = np.arange(start, min(start + _AT_ONCE, len(data)))
        batch = read(rows, Draw(0, 0, rows))
        own = {key: realized(batch[name]) for key, name in columns.items()}
        zeros = own["scores"] = [np.zeros(len(boxes), np.int64) for boxes in own["boxes"]]
        own["labels"] = [labels + targeting.shift for labels in own.get("labels", zeros)]
        origins = targeting.origins(batch, Pending.around(batch[targeting.image]).sizes().T, rows)
        results, ids, sizes = way.placed(origins, [{key: own[key][at] for key in own} for at in range(len(rows))])
        for row, id, (height, width) in zip(rows.tolist(), ids, sizes.astype(int).tolist(), strict=True):
            if id in images:
                raise DataError(f"two samples have the image_id {id!r}. Give each its own, with with_columns.")
            images[id] = {"id": id, "file_name": data.tree.locate(row), "height": height, "width": width}
        ignored = np.any([np.concatenate(own.get(key, zeros)) for key in ("iscrowd", "difficult")], axis=0)
        for result, label, is_ignored in zip(results, np.concatenate(own["labels"]), ignored, strict=True):
            del result["path"], result["score"]
            names[result["category_id"]] = classes[int(label)] if classes else str(label)
            if "keypoints" in result:
                result["num_keypoints"] = sum(map(bool, result["keypoints"][2::3]))
            area = result["bbox"][2] * result["bbox"][3]
            objects.append({"id": len(objects) + 1, **result, "area": area, "iscrowd": int(is_ignored)})
    categories = [{"id": id, "name": name} for id, name in names.items()]
    truth.dataset = {"info": {}, "images": list(images.values()), "annotations": objects, "categories": categories}
    truth.createIndex()
    return truth
