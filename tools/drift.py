"""Writes models/digits_drift.csv.gz: the digits, turning steadily from upright to upside down."""

import gzip
import io
from pathlib import Path

import numpy as np
import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.functional import rotate

MODELS = Path(__file__).parent.parent / "models"
PASSES = 3
DEGREES = 180


def main() -> None:
    header, *lines = (MODELS / "digits.csv").read_text().splitlines()
    digits = np.loadtxt(lines, delimiter=",")
    random = np.random.default_rng(1)
    rows = np.concatenate([random.permutation(digits) for _ in range(PASSES)])
    for row, angle in zip(rows, np.linspace(0, DEGREES, len(rows)), strict=True):
        picture = torch.from_numpy(row[:64]).reshape(1, 8, 8)
        row[:64] = rotate(picture, float(angle), InterpolationMode.BILINEAR).round().flatten().numpy()

    text = io.BytesIO()
    np.savetxt(text, rows, fmt="%d", delimiter=",", header=header, comments="")
    (MODELS / "digits_drift.csv.gz").write_bytes(gzip.compress(text.getvalue(), mtime=0))


if __name__ == "__main__":
    main()
