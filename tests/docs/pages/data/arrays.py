from pathlib import Path

import h5py
import numpy as np

with h5py.File("train.h5", "w") as file:
    file["image"] = np.zeros((100, 3, 64, 64), np.uint8)
    file["label"] = np.arange(100) % 10
with h5py.File("weather.nc", "w") as file:
    file["temperature"] = np.array([[150, -32768], [0, 20]], np.int16)
    file["temperature"].attrs.update(scale_factor=0.01, add_offset=273.15, _FillValue=np.int16(-32768))
np.savez("digits.npz", x_train=np.zeros((6, 8, 8)), y_train=np.arange(6), x_test=np.zeros((2, 8, 8)), y_test=[0, 1])
Path("labels.csv").write_text("file,label\na,rest\nb,walk\n")
for folder in ("recordings", "scans"):
    Path(folder).mkdir()
for name in "ab":
    np.save(f"scans/{name}.npy", np.ones((4, 8, 8, 2), np.float32))
    with h5py.File(f"recordings/{name}.h5", "w") as file:
        file["signal"] = np.zeros((48_000, 16), np.float32)
