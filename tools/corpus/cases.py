"""Exports, checks and writes one case."""

import copy
import json
from collections import Counter
from pathlib import Path
from typing import Any

import onnx
import torch
from safetensors.torch import save_file
from torch import nn

from onnxtrain_export.gradient import trained_weights, write_graph
from onnxtrain_export.plain import tensors_in
from onnxtrain_export.verify import (
    Runner,
    all_nodes,
    drop_stack_traces,
    load_file,
    load_without_dropout,
    relative_error,
)

from . import interpreter
from .differences import worst_gap
from .operators import tensor
from .origins import Origin, reconcile, trace
from .reference import BATCH, Problem, Tensors, draw_problem, gradients
from .specs import Spec

Checks = dict[str, float]

# It differs from BATCH so that a batch size baked into a dynamic graph shows.
EXPORT_BATCH = 2
LIMITS = {
    "onnxruntime_output": 1e-5,
    "onnxruntime_loss": 1e-5,
    "onnxruntime_gradients": 1e-4,
    "interpreter": 1e-4,
    "pytorch_float32": 1e-3,
    "finite_difference": 5e-3,
}


def write_case(spec: Spec, exporter: str, folder: Path) -> Checks:
    """Returns the errors measured, and raises ValueError if one is above its limit."""
    problem = draw_problem(spec)
    if exporter == "joint":
        results, origins, checks = write_joint(problem, folder)
    else:
        results, origins, checks = write_plain(problem, exporter == "dynamo", folder)
    if failed := {name: error for name, error in checks.items() if not error < LIMITS[name]}:
        raise ValueError(f"errors above their limits: {failed}")
    checks = {name: float(f"{error:.1e}") for name, error in checks.items()}

    expected = results | {f"grad/{name}": origin.gradient for name, origin in origins.items()}
    save_file({name: value.contiguous().clone() for name, value in problem.batch.items()}, folder / "batch.safetensors")
    save_file({name: value.float().contiguous() for name, value in expected.items()}, folder / "expected.safetensors")
    case = describe(problem, exporter, onnx.load(folder / "model.onnx"), origins) | {"checks": checks}
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in case.items())
    (folder / "case.json").write_text("{\n" + lines + "\n}\n")
    return checks


def write_plain(problem: Problem, dynamo: bool, folder: Path) -> tuple[Tensors, dict[str, Origin], Checks]:
    export_as_users_do(problem, dynamo, folder / "model.onnx")
    model = onnx.load(folder / "model.onnx")
    exact, single = problem.solve(torch.float64), problem.solve(torch.float32)
    initializers = float_initializers(model)
    origins = trace(problem.model, exact.gradients, initializers)
    weights = {name: value for name, value in initializers.items() if name in origins}

    leaves = {name: value.double().requires_grad_() for name, value in weights.items()}
    output = interpreter.run(model.graph, problem.inputs | leaves)["output"]
    gap = reconcile(problem.model, origins, gradients(problem.criterion(output, problem.target), leaves))
    run = load_with_weights_as_inputs(model, weights, folder)

    def loss(moved: Tensors) -> float:
        return float(problem.criterion(run(problem.inputs | moved)["output"].double(), problem.target))

    checks = {
        "onnxruntime_output": relative_error(
            load_without_dropout(model, folder)(problem.inputs)["output"], exact.output
        ),
        "interpreter": gap,
        "pytorch_float32": max(relative_error(single.gradients[name], g) for name, g in exact.gradients.items()),
        "finite_difference": worst_gap(loss, weights, {name: origin.gradient for name, origin in origins.items()}),
    }
    return {"loss": exact.loss, "output": exact.output}, origins, checks


def write_joint(problem: Problem, folder: Path) -> tuple[Tensors, dict[str, Origin], Checks]:
    exact, weights = problem.solve(torch.float64), trained_weights(problem.model)
    write_graph(problem.model, problem.criterion, problem.batch, folder / "model.onnx", dynamic=False)
    save_file(weights, folder / "weights.safetensors")
    run = load_file(folder / "model.onnx")
    got = run(problem.batch | weights)
    checks = {
        "onnxruntime_loss": relative_error(got["loss"], exact.loss),
        "onnxruntime_gradients": max(relative_error(got[f"{name}_grad"], g) for name, g in exact.gradients.items()),
        "finite_difference": worst_gap(lambda w: float(run(problem.batch | w)["loss"]), weights, exact.gradients),
    }
    origins = {name: Origin("autograd", [name], gradient) for name, gradient in exact.gradients.items()}
    return {"loss": exact.loss}, origins, checks


def export_as_users_do(problem: Problem, dynamo: bool, path: Path) -> None:
    """Exports with PyTorch's defaults, traps and all, unless the case asks otherwise."""
    spec = problem.spec
    inputs = spec.inputs(EXPORT_BATCH if spec.dynamic else BATCH)
    outputs = ["output", "extra"][: len(tensors_in(copy.deepcopy(problem.model)(*inputs.values())))]
    options: dict[str, Any] = {"input_names": list(inputs), "output_names": outputs, "dynamo": dynamo, "verbose": False}
    axes = dict(enumerate(spec.dynamic))
    if axes and dynamo:
        options["dynamic_shapes"] = [axes] * len(inputs)
    elif axes:
        options["dynamic_axes"] = dict.fromkeys([*inputs, *outputs], axes)
    if spec.training and not dynamo:
        options["training"] = torch.onnx.TrainingMode.TRAINING
    if not spec.fold:
        options["optimize" if dynamo else "do_constant_folding"] = False
    torch.onnx.export(copy.deepcopy(problem.model), tuple(inputs.values()), path, **options)
    drop_stack_traces(path)


def float_initializers(model: onnx.ModelProto) -> Tensors:
    return {t.name: tensor(t) for t in model.graph.initializer if t.data_type == onnx.TensorProto.FLOAT}


def load_with_weights_as_inputs(model: onnx.ModelProto, weights: Tensors, folder: Path) -> Runner:
    model = copy.deepcopy(model)
    for name in weights.keys() - {value.name for value in model.graph.input}:
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, weights[name].shape))
    return load_without_dropout(model, folder)


def describe(problem: Problem, exporter: str, model: onnx.ModelProto, origins: dict[str, Origin]) -> dict[str, Any]:
    spec, joint = problem.spec, exporter == "joint"
    operators = Counter(node.op_type for node in all_nodes(model))
    drops = any(isinstance(module, nn.Dropout) and module.p > 0 for module in problem.model.modules())
    return {
        "exporter": exporter,
        "loss": spec.loss,
        "output": "loss" if joint else "output",
        "class_axis": spec.class_axis if spec.loss == "cross_entropy" else None,
        "trainable": list(origins),
        "frozen": [name for name in float_initializers(model) if name not in origins],
        "ops": dict(sorted(operators.items())),
        "opset": next(opset.version for opset in model.opset_import if not opset.domain),
        "ir_version": model.ir_version,
        "input_shapes": {
            value.name: [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]
            for value in model.graph.input
            if value.name in problem.batch
        },
        "training_mode": spec.training,
        "optimised": spec.fold,
        "disable_dropout": drops and "Dropout" in operators,
        "note": "" if joint else spec.note,
        "expectation": {name: {"method": o.method, "parameters": o.parameters} for name, o in origins.items()},
    }
