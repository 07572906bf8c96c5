"""ONNX Runtime Training's on-device interface with its AdamW: ort_training_worker.py FOLDER."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import onnx
import onnxruntime
from onnxruntime.training import api, artifacts
from safetensors.numpy import load_file
from worker import LEARNING_RATE, serve


def generate_artifacts(folder: Path, loss: artifacts.LossType) -> None:
    model = onnx.load(folder / "peer.onnx")
    names = [weight.name for weight in model.graph.initializer]
    statistics = [name for name in names if "running_" in name]
    artifacts.generate_artifacts(
        model,
        requires_grad=[name for name in names if name not in statistics],
        frozen_params=statistics,
        loss=loss,
        optimizer=artifacts.OptimType.AdamW,
        artifact_directory=folder,
    )
    use_pytorchs_adam(folder / "optimizer_model.onnx")


def use_pytorchs_adam(path: Path) -> None:
    """The default adds a larger epsilon in another place, and so takes other steps."""
    model = onnx.load(path)
    settings = {"adam_mode": 0, "epsilon": 1e-8, "weight_decay": 0.0}
    for attribute in model.graph.node[-1].attribute:
        if attribute.name in settings:
            attribute.CopyFrom(onnx.helper.make_attribute(attribute.name, settings[attribute.name]))
    onnx.save(model, path)


def training_step(folder: Path) -> Callable[[int], float]:
    batches = load_file(folder / "batches.safetensors")
    inputs, targets = list(batches["inputs"]), list(batches["targets"])
    if not (folder / "optimizer_model.onnx").exists():
        is_regression = targets[0].dtype.kind == "f"
        generate_artifacts(folder, artifacts.LossType.MSELoss if is_regression else artifacts.LossType.CrossEntropyLoss)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    state = api.CheckpointState.load_checkpoint(folder / "checkpoint")
    module = api.Module(folder / "training_model.onnx", state, session_options=options)
    optimizer = api.Optimizer(folder / "optimizer_model.onnx", module)
    optimizer.set_learning_rate(LEARNING_RATE)
    module.train()

    def step(i: int) -> float:
        outputs = module(inputs[i % len(inputs)], targets[i % len(targets)])
        optimizer.step()
        module.lazy_reset_grad()
        return float(outputs[0] if isinstance(outputs, tuple) else outputs)

    return step


if __name__ == "__main__":
    serve(training_step(Path(sys.argv[1])))
