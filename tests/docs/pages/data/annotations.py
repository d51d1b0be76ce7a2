import json
from pathlib import Path

from tests.samples import encoded, photo

for folder in ("downloaded/train", "photos"):
    Path(folder).mkdir(parents=True)
    for name in "ab":
        Path(folder, f"{name}.jpg").write_bytes(encoded(photo(60, 100)))
document = {
    "images": [{"id": n, "file_name": f"{name}.jpg", "height": 60, "width": 100} for n, name in enumerate("ab")],
    "annotations": [{"id": 1, "image_id": 0, "category_id": 3, "bbox": [10, 10, 30, 20]}],
    "categories": [{"id": 3, "name": "cat"}],
}
Path("downloaded/train/_annotations.coco.json").write_text(json.dumps(document))
Path("cells.csv").write_text("filename,cell_type,xmin,ymin,xmax,ymax\na.jpg,WBC,10,10,40,30\n")
