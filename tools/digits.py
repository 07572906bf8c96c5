"""Writes the untrained digit classifiers and their data to models/: python tools/digits.py."""

import csv
from collections import OrderedDict
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from onnxtrain_export import export_model

MODELS = Path(__file__).resolve().parent.parent / "models"
SIDE, CLASSES = 8, 10


class ScalePixels(nn.Module):
    """Brings pixels from 0..16 to about zero mean and unit variance, so that the models take raw values."""

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - 5.0) / 6.0


def cnn() -> nn.Module:
    return nn.Sequential(
        OrderedDict(
            scale=ScalePixels(),
            conv1=nn.Conv2d(1, 16, 3, padding=1),
            relu1=nn.ReLU(),
            conv2=nn.Conv2d(16, 32, 3, padding=1),
            relu2=nn.ReLU(),
            pool=nn.MaxPool2d(2),
            flatten=nn.Flatten(),
            head=nn.Linear(32 * (SIDE // 2) ** 2, CLASSES),
        )
    )


def mlp() -> nn.Module:
    return nn.Sequential(
        OrderedDict(
            scale=ScalePixels(),
            hidden=nn.Linear(SIDE * SIDE, 128),
            relu=nn.ReLU(),
            head=nn.Linear(128, CLASSES),
        )
    )


def write_data(path: Path) -> None:
    pixels, labels = load_digits(return_X_y=True)
    with path.open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow([*(f"pixel_{row}_{column}" for row in range(SIDE) for column in range(SIDE)), "label"])
        table.writerows([*image.astype(int), label] for image, label in zip(pixels, labels, strict=True))


def main() -> None:
    write_data(MODELS / "digits.csv")
    for build, shape in ((cnn, (1, SIDE, SIDE)), (mlp, (SIDE * SIDE,))):
        torch.manual_seed(0)
        model, path = build(), MODELS / f"digits_{build.__name__}.onnx"
        export_model(
            model, {"input": 16 * torch.rand(2, *shape)}, path, outputs=["logits"], exporter="torchscript", opset=17
        )


if __name__ == "__main__":
    main()
