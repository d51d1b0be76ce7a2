import shutil
from pathlib import Path

from tests.samples import write_classes

write_classes(Path("pets"), {"cat": 4, "dog": 4})
shutil.make_archive("pets", "zip", ".", "pets")
Path("scratch/pets").mkdir(parents=True)
