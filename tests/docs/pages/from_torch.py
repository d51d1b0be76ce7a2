from pathlib import Path

from tests.samples import write_classes

write_classes(Path("pets"), {"cat": 6, "dog": 6})
Path("train.py").write_text("import sys; assert sys.argv[1:] == ['--epochs', '90']")
