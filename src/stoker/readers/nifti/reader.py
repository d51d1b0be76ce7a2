"""`read_nifti`: from its arguments to a dataset."""

import numpy as np

from stoker.core.arguments import one_of
from stoker.dataset.dataset import Dataset
from stoker.dataset.joining.mask_pairing import told_apart
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.readers.axes import checked_axes
from stoker.readers.late_refusals import early_check
from stoker.readers.nifti.cases import among, cases_of, check_no_masks, check_no_pairs, paired
from stoker.readers.nifti.format import NIFTI
from stoker.readers.nifti.scans import Scans
from stoker.readers.paths import Paths
from stoker.storage.files.finding import Where
from stoker.storage.files.found import find_files
from stoker.storage.files.split_folders import find_samples


def read_nifti(
    source: Where,
    masks: Where | None = None,
    *,
    orient: str | None = None,
    align: str = "header",
    channel_files: bool | None = None,
    missing: str = "raise",
    local_copy: bool = False,
) -> Dataset:
    """NIfTI files as `volume`, `spacing` and `path`, and their masks as `mask`.

    A volume is float32, scaled as its header says, and shaped (depth, height, width, channels): the
    file's axes k, j and i, then any others. `spacing` is in millimetres, in the same order.

    Args:
        source: A file, folder, glob, list or URL.
        masks: Where the masks lie, in the same forms. They are paired with the scans by name.
        orient: Axis codes, such as "RAS", to which every volume, mask and spacing is turned. They are where
            the width, height and depth grow towards. Without it, scans whose axes differ are refused.
        align: With "header", a mask or a channel must lie where its scan does, and is turned onto its axes.
            "voxels" takes it voxel for voxel, for files whose headers are known to be wrong.
        channel_files: Whether case_0000 and case_0001 are two channels of one sample, as in nnU-Net, or two scans.
            By default the names of the masks or of the folder say which. Channels must lie on one grid, and none may
            be missing. A sample's `path` is its first file.
        missing: "drop" leaves out the scans that have no mask.
        local_copy: Copy each file to the cache folder when it is first read.
    """
    NIFTI.require()
    orient = checked_axes(orient)
    one_of("align", align, ("header", "voxels"))
    one_of("channel_files", channel_files, (None, True, False))
    one_of("missing", missing, ("raise", "drop"))
    files = find_samples(source, NIFTI, local_copy)
    whole = files.is_root(source)
    if whole:
        check_no_pairs(files)
    if masks is None:
        if whole:
            check_no_masks(files)
        rows, mask_files = cases_of(files, np.arange(len(files)), (), channel_files, whole).rows, None
    else:
        listed = find_files(masks, NIFTI, local_copy)
        scan_rows, mask_rows = told_apart(files, listed)
        cases = cases_of(files, scan_rows, listed.names(mask_rows), channel_files, whole)
        kept, theirs = paired(cases.named, among(listed, mask_rows), missing)
        rows, mask_files = cases.rows[kept], among(listed, mask_rows[theirs])
    if mask_files is None and len(rows) == len(files):
        scans = Scans(files, None, (), orient, align)
        paths: Node = Leaf(Paths(files))
    else:
        first, *channels = (among(files, column) for column in rows.T)
        scans = Scans(first, mask_files, channels, orient, align)
        paths = Rows(Leaf(Paths(files)), rows[:, 0])
    with early_check():
        scans.probe()
    return Dataset(Beside(Leaf(scans), paths))


def version_1_nifti(source: Where) -> Dataset:
    """As stoker 0.1 read them, for the bundles that it exported: a file a sample, on the file's own axes."""
    scans = Scans(find_files(source, NIFTI), None, (), None, "header")
    scans.version_1 = True
    return Dataset(Beside(Leaf(scans), Leaf(Paths(scans.files))))
