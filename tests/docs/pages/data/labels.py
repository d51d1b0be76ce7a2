import json
from pathlib import Path

from tests.samples import encoded, photo, write_classes

Path("photos").mkdir()
for number in range(4):
    pixels = photo(40, 50, number)
    Path(f"photos/{number:03}.jpg").write_bytes(encoded(pixels))
Path("pets.csv").write_text("file,species,weight\n000.jpg,cat,4.1\n001.jpg,dog,20\n002.jpg,cat,3.5\n003.jpg,dog,9\n")
captions = [{"image_id": number, "caption": caption} for number in range(4) for caption in ("a pet", "an animal")]
Path("captions.json").write_text(json.dumps({"annotations": captions}))
write_classes(Path("pets/train"), {"bird": 1, "cat": 1, "dog": 1})
write_classes(Path("pets/val"), {"bird": 1, "dog": 1})
Path("leaves.csv").write_text("file,diseases,wet,torn\n000.jpg,rust scab,1,0\n001.jpg,rot,0,0\n002.jpg,scab,1,1\n")
