from pathlib import Path

from tests.samples import write_classes

write_classes(Path("pets"), {"cat": 10, "dog": 10})
