"""Writes pictures in each format, and what Pillow, timm and transformers make of them. Run it in this folder."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import timm.data
import transformers
from PIL import Image

rng = np.random.default_rng(1)
y, x = np.mgrid[:37, :53]
light = rng.integers(-50, 50, (37, 53, 1)) * (x < 30)[..., None]
photo = Image.fromarray((np.stack([x * 4, y * 6, 250 - x * 2 - y * 2], -1) + light).clip(0, 255).astype("uint8"))
photo.save("photo.png")
photo.save("plain.jpg", progressive=True)
photo.save("restart_rows.jpg", progressive=True, restart_marker_rows=1)
photo.save("restart_blocks.jpg", progressive=True, restart_marker_blocks=3)
photo.save("photo.bmp")
photo.save("lossless.webp", lossless=True)
photo.save("lossy.webp")
Image.open("lossy.webp").save("lossy.png")
sideways, exif = photo.transpose(Image.Transpose.ROTATE_90), Image.Exif()
exif[0x0112] = 6
sideways.save("sideways.webp", lossless=True, exif=exif)
sideways.save("sideways.tif", compression="tiff_lzw", exif=exif)

scale = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.25, 0.3]}
processors: dict[str, dict[str, Any]] = {
    "ViT": {"size": 12},
    "ConvNext": {"size": 12, "crop_pct": 0.875, "resample": 3},
    "Bit": {
        "size": {"shortest_edge": 15},
        "do_center_crop": True,
        "crop_size": {"height": 12, "width": 12},
        "resample": 3,
    },
    "DeiT": {
        "size": 15,
        "do_center_crop": True,
        "crop_size": 12,
        "resample": 1,
        "rescale_factor": 1 / 127.5,
    },
}
cases = {}
for name, config in processors.items():
    values = getattr(transformers, name + "ImageProcessorPil")(**config, **scale)(photo)["pixel_values"][0]
    cases[name] = {
        "config": config | scale | {"image_processor_type": name + "ImageProcessor"},
        "values": values,
    }
for mode in ("center", "squash"):
    config = {
        "input_size": [3, 12, 12],
        "crop_pct": 0.8,
        "crop_mode": mode,
        "interpolation": "bicubic",
        "mean": [0.4, 0.5, 0.6],
        "std": [0.2, 0.25, 0.3],
    }
    cases["timm " + mode] = {
        "config": {"pretrained_cfg": config},
        "values": timm.data.create_transform(**config)(photo),
    }
for case in cases.values():
    case["values"] = np.asarray(case["values"], dtype="float64").round(3).ravel().tolist()
Path("prepared.json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")
