from pathlib import Path

import nibabel
import numpy as np

from tests.readers.scans import AXIAL, write_scan

pixels = np.arange(64 * 64, dtype=np.uint16).reshape(64, 64)
Path("train.csv").write_text("patient_id,image_id,cancer\n" + "".join(f"{n // 2},{n},{n % 2}\n" for n in range(8)))
for n in range(8):
    write_scan(Path(f"mammograms/{n // 2}/{n}.dcm"), pixels, PatientID=str(n // 2))
for n in range(12):
    place = {"ImagePositionPatient": [0, 0, 2.5 * n], "ImageOrientationPatient": AXIAL, "PixelSpacing": [0.5, 0.5]}
    write_scan(Path(f"ct/head/{n}.dcm"), pixels, SeriesInstanceUID="1.2", **place)
for folder, name in (("imagesTr", "liver_1_0000"), ("labelsTr", "liver_1")):
    Path(folder).mkdir()
    nibabel.Nifti1Image(np.ones((6, 5, 4), np.uint8), np.eye(4)).to_filename(f"{folder}/{name}.nii.gz")
head = nibabel.Nifti1Image(np.arange(120, dtype=np.uint8).reshape(6, 5, 4), np.eye(4))
for name in ("prostate/imagesTr/case_0000", "prostate/imagesTr/case_0001", "prostate/labelsTr/case", "heads/ras"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    head.to_filename(f"{name}.nii.gz")
head.as_reoriented([[0, -1], [1, 1], [2, 1]]).to_filename("heads/las.nii.gz")
