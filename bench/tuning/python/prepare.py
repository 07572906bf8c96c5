"""Writes each task's data and models, unless they are there: prepare.py FOLDER [PATTERN]."""

import json
import re
import sys
import warnings
from pathlib import Path

import networks
import numpy as np
import pandas as pd
import torch
from safetensors.torch import save_file
from sources import Array
from tasks import EPOCHS, STREAMS, Epochs, Stream, as_tensor
from torch import nn

SEEDS = (1, 2, 3)
WARMUP = 30  # rows of a regression that only set its scale


def seeded(task: Epochs, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    return task.model().eval()


def export(model: nn.Module, example: torch.Tensor, path: Path) -> list[str]:
    """Returns the names of the weights that train."""
    torch.onnx.export(
        model,
        (example,),
        path,
        input_names=["input"],
        output_names=["output"],
        dynamic_axes={"input": {0: "batch"}, "output": {0: "batch"}},
        dynamo=False,
        opset_version=17,
        do_constant_folding=False,
        keep_initializers_as_inputs=True,  # or the exporter merges weights that start equal
    )
    return [name for name, weight in model.named_parameters() if weight.requires_grad]


def prepare_epochs(task: Epochs, folder: Path) -> list[str]:
    (x, y), (held_x, held_y) = task.data()
    arrays = {"inputs": x, "targets": y, "validation_inputs": held_x, "validation_targets": held_y}
    for seed in SEEDS:
        random, whole = np.random.default_rng(seed), len(x) // task.batch * task.batch
        order = np.concatenate([random.permutation(len(x))[:whole] for _ in range(task.epochs)])
        arrays[f"batches_{seed}"] = order.reshape(-1, task.batch)
        trained = export(seeded(task, seed), as_tensor(x[:2]), folder / f"model-{seed}.onnx")
    save_file({name: as_tensor(values) for name, values in arrays.items()}, folder / "data.safetensors")
    return trained


def running_scale(values: Array) -> tuple[Array, Array]:
    """Returns the mean and the deviation of the rows up to each row."""
    past = pd.DataFrame(values).expanding()
    deviation = past.std(ddof=0).to_numpy()
    return past.mean().to_numpy(), np.where(deviation > 1e-9, deviation, 1)


def prepare_stream(task: Stream, folder: Path) -> list[str]:
    x, y = task.data()
    if task.scaled:
        mean, deviation = running_scale(x)
        x = (x - mean) / deviation
    outputs, units = y.max() + 1, np.ones(len(y))  # units turns a row's loss back into the data's own units
    if y.dtype.kind == "f":
        mean, deviation = (past[WARMUP - 1 : -1] for past in running_scale(y))
        x, y, units, outputs = x[WARMUP:], (y[WARMUP:, None] - mean) / deviation, deviation[:, 0] ** 2, 1
    for seed in SEEDS:
        torch.manual_seed(seed)
        model = networks.dense(x.shape[1], *task.hidden, outputs)
        trained = export(model, as_tensor(x[:2]), folder / f"model-{seed}.onnx")
    save_file({"inputs": as_tensor(x), "targets": as_tensor(y), "units": as_tensor(units)}, folder / "data.safetensors")
    return trained


def main(root: Path, pattern: str) -> None:
    tasks: dict[str, Epochs | Stream] = {**STREAMS, **EPOCHS}
    for name, task in tasks.items():
        folder = root / name
        if (folder / "task.json").exists() or not re.search(pattern, name):
            continue
        print("preparing", name, file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        trained = prepare_stream(task, folder) if isinstance(task, Stream) else prepare_epochs(task, folder)
        described = {"stream": isinstance(task, Stream), "test": task.test, "rate": task.rate, "train": trained}
        (folder / "task.json").write_text(json.dumps(described))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    main(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else "")
