from pathlib import Path

from tests.samples import encoded, photo, write_classes

write_classes(Path("pets"), {"cat": 3, "dog": 3})
for folder, side in (("low", 24), ("high", 96)):
    Path(folder).mkdir()
    for number in range(2):
        Path(folder, f"{number}.png").write_bytes(encoded(photo(side, side, number), "PNG"))
Path("pairs.csv").write_text("noisy,clean\nlow/0.png,high/0.png\nlow/1.png,high/1.png\n")
