"""NIfTI as stoker 0.1 read it, for the bundles that it exported: a file a sample, on the file's own axes."""

from stoker.core.values import Array
from stoker.dataset.dataset import Dataset
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.readers.nifti.format import NIFTI
from stoker.readers.nifti.grid import Grid
from stoker.readers.nifti.scans import Scans
from stoker.readers.paths import Paths
from stoker.storage.files.finding import Where
from stoker.storage.files.found import find_files


def version_1_nifti(source: Where) -> Dataset:
    files = find_files(source, NIFTI)
    return Dataset(Beside(Leaf(_Scans(files, None)), Leaf(Paths(files))))


class _Scans(Scans):
    def _spacing(self, scan: Grid) -> Array:
        return scan.stated_spacing
