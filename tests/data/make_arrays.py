"""Writes the files in numpy/ and safetensors/peer.safetensors, with the libraries that define them.

Run it with numpy, ml_dtypes and safetensors installed.
"""

from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

HERE = Path(__file__).parent
# No two lengths are equal, so that a wrong order of axes shows.
RAMP = np.arange(24).reshape(2, 3, 4)
HALVES = [0.0, -1.5, 65504.0, 2.0**-24, 2.0**-14, np.inf, np.nan]


def write_numpy(folder: Path) -> None:
    codes = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
    ramps = {}
    for code in codes:
        values = {"u": RAMP, "c": (RAMP - 5) + 1j * RAMP}.get(code[0], RAMP - 5)
        for endian, mark in [("little", "<"), ("big", ">")]:
            array = values.astype(mark + code)
            ramps[f"{code}.{endian}.rows"] = array
            ramps[f"{code}.{endian}.columns"] = np.asfortranarray(array)
    np.savez_compressed(folder / "ramps.npz", allow_pickle=False, **ramps)

    np.save(folder / "rows.npy", ramps["f8.little.rows"])
    np.save(folder / "big_columns.npy", ramps["f8.big.columns"])
    np.save(folder / "complex.npy", ramps["c8.little.rows"])
    np.save(folder / "halves.npy", np.array(HALVES, dtype="f2"))
    np.save(folder / "structured.npy", np.zeros(2, dtype=[("a", "f8"), ("b", "i4")]))
    np.save(folder / "objects.npy", np.array([None]))
    np.save(folder / "huge_unsigned.npy", np.array([2**63], dtype="u8"))
    with (folder / "version3.npy").open("wb") as file:
        np.lib.format.write_array(file, ramps["f8.little.rows"], version=(3, 0))
    np.savez(
        folder / "run.npz",
        gain=np.float64(2.5),
        counts=np.array([3, 2**53 + 1]),
        valid=np.array([True, False]),
        none=np.zeros((0, 3), dtype="f4"),
        names=np.array(["µ-metal", ""]),
        title=np.array("run 7"),
    )


def write_safetensors(folder: Path) -> None:
    tensors = {
        "layer.weight": (RAMP - 5).astype("f4"),
        "layer.bias": np.array([0.1, -2.0]),
        "half": np.array(HALVES, dtype="f2"),
        "brain": np.array([1.5, -(2.0**100)], dtype=ml_dtypes.bfloat16),
        "steps": np.array(2**53 + 1),
        "bytes": np.array([0, 255], dtype="u1"),
        "mask": np.array([True, False]),
    }
    save_file(tensors, folder / "peer.safetensors", metadata={"format": "np"})


if __name__ == "__main__":
    for name, write in [("numpy", write_numpy), ("safetensors", write_safetensors)]:
        (HERE / name).mkdir(exist_ok=True)
        write(HERE / name)
