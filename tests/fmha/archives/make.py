"""Writes the archives beside it. Run it by hand, with NumPy and ml_dtypes."""

import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np

HERE = Path(__file__).parent
ARRAYS = {
    "layer.Query": np.arange(6, dtype=np.float32).reshape(2, 3),
    "k": np.array([1, -2.5], ml_dtypes.bfloat16),
    "v": np.arange(6, dtype=np.float16).reshape(3, 2).T,
    "ids": np.arange(2),
}

np.savez(HERE / "stored.npz", **ARRAYS)
np.savez_compressed(HERE / "compressed.npz", **ARRAYS)
with zipfile.ZipFile(HERE / "other.zip", "w") as archive:
    archive.writestr("archive/data.pkl", "")

# With no room below the limit, every size and offset is written as it is beyond 2 GiB.
zipfile.ZIP64_LIMIT = 0
np.savez_compressed(HERE / "zip64.npz", **ARRAYS)
