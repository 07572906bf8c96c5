"""The ordinary inference export, with the settings that keep a model's parameters trainable."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import onnx
import torch
from torch import Tensor, nn

from .verify import ExportError, Report, Tensors, compare, drop_stack_traces, load_file, staged, with_one_more_example

Exporter = Literal["dynamo", "torchscript"]
Axes = Mapping[str, Mapping[int, str]]

# A protobuf message holds at most 2 GB, so larger weights go to a second file.
INLINE_BYTES = 1_800_000_000


def export_model(
    model: nn.Module,
    inputs: Tensors,
    path: str | Path,
    *,
    outputs: Sequence[str] | None = None,
    dynamic: Axes | None = None,
    keep_dropout: bool = False,
    exporter: Exporter = "dynamo",
    opset: int = 20,
    tolerance: float = 1e-4,
) -> Report:
    """Writes model to path with no parameter folded, merged or copied. The model is not changed.

    inputs holds an example of each argument of forward, in order, under the name it gets in the file.
    outputs names the results; the default is output, output_1 and so on.
    dynamic names the axes that may vary, by input; the default is axis 0 of every input, and {} fixes all shapes.
    keep_dropout exports Dropout nodes, which an export in eval mode leaves out.

    Raises ExportError, and writes nothing, if ONNX Runtime's outputs differ from PyTorch's.
    """
    model = copy.deepcopy(model).cpu().eval()
    if dynamic is None:
        dynamic = {name: {0: "batch"} for name, value in inputs.items() if value.ndim}
    if unknown := set(dynamic) - set(inputs):
        raise ExportError(f"dynamic names {sorted(unknown)}, but the inputs are {list(inputs)}")
    inputs = {name: value.cpu() for name, value in inputs.items()}
    larger = grow_batch(inputs, dynamic)
    results = len(forward(model, inputs))
    outputs = outputs or ["output", *(f"output_{i}" for i in range(1, results))]
    if len(outputs) != results:
        raise ExportError(f"{len(outputs)} output names were given, but the model returns {results} tensors")

    with staged(Path(path)) as draft:
        traced = with_active_dropout(model) if keep_dropout else model
        write = write_with_dynamo if exporter == "dynamo" else write_with_torchscript
        # The exporters bake in a batch of 1, so the larger is traced. Checking both shows a size baked in.
        write(traced, larger, draft, dynamic, input_names=list(inputs), output_names=list(outputs), opset_version=opset)
        drop_stack_traces(draft)
        run = load_file(draft)
        error = max(
            compare(run(batch), dict(zip(outputs, forward(model, batch), strict=True)), tolerance)
            for batch in (inputs, larger)
        )
        return Report(error, (*renamed_parameters(model, draft), *lost_training_behaviour(model)))


def grow_batch(inputs: Tensors, dynamic: Axes) -> Tensors:
    return {name: with_one_more_example(x) if 0 in dynamic.get(name, {}) else x for name, x in inputs.items()}


def forward(model: nn.Module, inputs: Tensors) -> list[Tensor]:
    with torch.no_grad():
        return tensors_in(model(*inputs.values()))


def tensors_in(result: object) -> list[Tensor]:
    """Flattens a result in the order that the exporters do."""
    if isinstance(result, Tensor):
        return [result]
    if isinstance(result, Mapping):
        return tensors_in(list(result.values()))
    if isinstance(result, list | tuple):
        return [tensor for part in result for tensor in tensors_in(part)]
    return []


def with_active_dropout(model: nn.Module) -> nn.Module:
    """A copy in training mode, but for its norms: tracing would update their statistics, or fail."""
    model = copy.deepcopy(model).train()
    for module in model.modules():
        if getattr(module, "track_running_stats", False):
            module.eval()
    return model


def write_with_dynamo(model: nn.Module, inputs: Tensors, path: Path, dynamic: Axes, **options: Any) -> None:
    size = sum(value.nbytes for value in model.state_dict().values())
    torch.onnx.export(
        model,
        tuple(inputs.values()),
        path,
        dynamo=True,
        optimize=False,
        dynamic_shapes=[dict(dynamic.get(name, {})) for name in inputs] if dynamic else None,
        external_data=size > INLINE_BYTES,
        verbose=False,
        **options,
    )


def write_with_torchscript(model: nn.Module, inputs: Tensors, path: Path, dynamic: Axes, **options: Any) -> None:
    # This exporter would trace the default values of forward's further arguments as tensors.
    model = copy.deepcopy(model)
    original = model.forward
    vars(model)["forward"] = lambda *arguments: original(*arguments)

    axes = {name: dict(axes) for name, axes in dynamic.items()}
    if batch := next((axes[0] for axes in dynamic.values() if 0 in axes), None):
        axes |= {name: {0: batch} for name in options["output_names"]}
    torch.onnx.export(
        model,
        tuple(inputs.values()),
        path,
        dynamo=False,
        do_constant_folding=False,
        keep_initializers_as_inputs=True,  # the only switch that stops equal weights from being merged
        training=torch.onnx.TrainingMode.PRESERVE,
        dynamic_axes=axes,
        **options,
    )
    exported = onnx.load(path, load_external_data=False)
    real_inputs = [value for value in exported.graph.input if value.name in inputs]
    del exported.graph.input[:]
    exported.graph.input.extend(real_inputs)
    path.write_bytes(exported.SerializeToString())


def renamed_parameters(model: nn.Module, path: Path) -> list[str]:
    stored = {tensor.name for tensor in onnx.load(path, load_external_data=False).graph.initializer}
    aliases: dict[int, list[str]] = {}
    for name, parameter in model.named_parameters(remove_duplicate=False):
        aliases.setdefault(id(parameter), []).append(name)
    missing = [names[0] for names in aliases.values() if stored.isdisjoint(names)]
    return [f"these parameters are unused or stored under other names: {', '.join(missing)}"] if missing else []


def lost_training_behaviour(model: nn.Module) -> list[str]:
    """ONNX describes the forward pass alone, so what only affects gradients is not in the file."""
    notes = [
        f"{name} has padding_idx, which ONNX cannot express: the padding row trains unless the model masks it"
        for name, module in model.named_modules()
        if isinstance(module, nn.Embedding) and module.padding_idx is not None
    ]
    if frozen := [name for name, parameter in model.named_parameters() if not parameter.requires_grad]:
        notes.append(f"to keep these parameters frozen, set model.freeze: [{', '.join(frozen)}]")
    return notes
