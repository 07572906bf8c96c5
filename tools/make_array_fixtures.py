"""Writes data/testdata/arrays: one small data set, saved by NumPy and ONNX in many ways."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import save_file

FOLDER = Path(__file__).parent.parent / "data/testdata/arrays"


def main() -> None:
    x = np.arange(12, dtype=np.float32).reshape(3, 2, 2)
    y = np.array([1, 0, 1])
    for name in ("npy", "pb"):
        (FOLDER / name).mkdir(parents=True, exist_ok=True)

    save_file({"x": x, "target": y}, FOLDER / "plain.safetensors")
    np.savez(FOLDER / "plain.npz", x=x.astype(np.float64), target=y, notes=np.array([{}]))
    np.savez_compressed(FOLDER / "compressed.npz", X=x.reshape(3, 4).astype(np.uint8), y=y[:, None].astype(np.float32))
    np.savez(FOLDER / "foreign.npz", x=np.asfortranarray(x.astype(">f4")), labels=np.array(["öl", "ale", "öl"]))
    np.save(FOLDER / "matrix.npy", np.column_stack([x.reshape(3, 4), y]))
    np.save(FOLDER / "npy/x_train.npy", x.astype(np.float16))
    np.save(FOLDER / "npy/y_train.npy", y.astype(bool))
    onnx.save_tensor(numpy_helper.from_array(x), FOLDER / "pb/input_0.pb")
    onnx.save_tensor(helper.make_tensor("out", onnx.TensorProto.INT32, [3], y), FOLDER / "pb/output_0.pb")


if __name__ == "__main__":
    main()
