"""Writes one workload's files: prepare.py NAME FOLDER."""

import shutil
import sys
from pathlib import Path

import onnx
import torch
from huggingface_hub import hf_hub_download
from onnxscript import ir
from onnxscript.optimizer import fold_constants
from safetensors.torch import save_file
from workloads import WORKLOADS

from onnxtrain_export import export_model


def prepare(name: str, folder: Path) -> None:
    workload = WORKLOADS[name]
    torch.manual_seed(1)
    model = workload.build()
    # Each input comes with two random targets. The loss then cannot reach 0, where tiny gradients are slow.
    inputs = torch.randn(workload.batches, *workload.input_shape)
    if workload.classes:
        targets = torch.randint(workload.classes, (2 * workload.batches, workload.input_shape[0]))
    else:
        targets = torch.randn(2 * workload.batches, *workload.input_shape)

    folder.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), folder / "weights.safetensors")
    if workload.published:
        shutil.copyfile(hf_hub_download(workload.published, "onnx/model.onnx"), folder / "model.onnx")
        save_file({**random_tokens(*inputs.shape[:3]), "targets": targets}, folder / "batches.safetensors")
        return
    export_model(model, {"input": inputs[0]}, folder / "model.onnx")
    # The ONNX peers need an older opset, and BatchNorm's mode written in the file.
    torch.onnx.export(
        model.train(),
        (inputs[0],),
        folder / "peer.onnx",
        input_names=["input"],
        output_names=["output"],
        dynamo=False,
        opset_version=16,
        do_constant_folding=False,
        keep_initializers_as_inputs=True,
        training=torch.onnx.TrainingMode.TRAINING,
    )
    simplify_for_peers(folder / "peer.onnx")
    save_file({"inputs": inputs, "targets": targets}, folder / "batches.safetensors")


def random_tokens(batches: int, rows: int, length: int) -> dict[str, torch.Tensor]:
    """Each row is masked from somewhere in its second half."""
    ids = torch.randint(1000, 30000, (batches, rows, length))
    mask = torch.arange(length) <= torch.randint(length // 2, length, (batches, rows, 1))
    return {"input_ids": ids, "attention_mask": mask.long(), "token_type_ids": torch.zeros_like(ids)}


def simplify_for_peers(path: Path) -> None:
    """Removes what would stop a peer for no good reason: arithmetic on shapes, and attributes at their defaults."""
    model = onnx.load(path)
    del model.graph.input[1:]  # listing the weights only served to stop the exporter from merging equal ones
    weights = {weight.name for weight in model.graph.initializer}

    def should_fold(node: ir.Node) -> bool:
        return not any(value is not None and value.name in weights for value in node.inputs)

    fold_constants(model, onnx_shape_inference=True, should_fold=should_fold)
    for folded in [value for value in model.graph.initializer if value.name not in weights]:
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], [folded.name], value=folded))
        model.graph.initializer.remove(folded)  # the peers would train it
    for node in model.graph.node:
        for attribute in list(node.attribute):
            if attribute.name == "dilations" and set(attribute.ints) == {1}:
                node.attribute.remove(attribute)
    onnx.save(model, path)


if __name__ == "__main__":
    prepare(sys.argv[1], Path(sys.argv[2]))
