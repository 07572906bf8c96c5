"""Exports a model's loss and gradients as one ONNX graph of standard operators."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel

from .decompositions import decompositions
from .verify import ExportError, Report, Tensors, compare, drop_stack_traces, load_file, staged, with_one_more_example

# A criterion takes what the model returns, and the target.
Criterion = Callable[[Any, Tensor], Tensor]


def export_gradient_graph(
    model: nn.Module,
    criterion: Criterion,
    inputs: Tensors,
    target: Tensor,
    path: str | Path,
    *,
    dynamic_batch: bool = True,
    tolerance: float = 1e-4,
) -> Report:
    """Writes a graph from the weights, the inputs and target to loss and NAME_grad for each weight.

    The weights are the parameters that require a gradient. Their values go beside the graph, with the suffix
    .safetensors. The model is exported in eval mode and is not changed. With dynamic_batch, axis 0 of the inputs and
    the target may vary if PyTorch can trace the model that way; if it cannot, the batch is fixed and a note says so.

    Raises ExportError, and writes nothing, if the loss or a gradient differs from PyTorch's.
    """
    model = copy.deepcopy(model).cpu().eval()
    if not trained_weights(model):
        raise ExportError("no parameter of the model requires a gradient")
    batch = {name: value.cpu() for name, value in {**inputs, "target": target}.items()}
    notes: tuple[str, ...] = ()
    if dynamic_batch:
        try:
            return Report(write_checked(model, criterion, batch, Path(path), True, tolerance))
        except Exception as error:  # Symbolic tracing fails with errors of many types.
            notes = (f"the batch is fixed at {len(target)}: a dynamic one failed with {type(error).__name__}",)
    return Report(write_checked(model, criterion, batch, Path(path), False, tolerance), notes)


def trained_weights(model: nn.Module) -> dict[str, Tensor]:
    return {name: value.detach() for name, value in model.named_parameters() if value.requires_grad}


def write_checked(
    model: nn.Module, criterion: Criterion, batch: Tensors, path: Path, dynamic: bool, tolerance: float
) -> float:
    batches = [batch]
    if dynamic:
        batches.append({name: with_one_more_example(value) for name, value in batch.items()})
    weights = trained_weights(model)
    with staged(path) as draft:
        write_graph(model, criterion, batches[-1], draft, dynamic)
        draft.with_suffix(".safetensors").write_bytes(save({name: w.contiguous() for name, w in weights.items()}))
        run = load_file(draft)
        return max(compare(run({**weights, **b}), autograd(model, criterion, b), tolerance) for b in batches)


def autograd(model: nn.Module, criterion: Criterion, batch: Tensors) -> Tensors:
    *inputs, target = batch.values()
    weights = {name: value for name, value in model.named_parameters() if value.requires_grad}
    loss = criterion(model(*inputs), target)
    gradients = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
    return {"loss": loss.detach()} | {f"{name}_grad": g for name, g in zip(weights, gradients, strict=True)}


def write_graph(model: nn.Module, criterion: Criterion, batch: Tensors, path: Path, dynamic: bool) -> None:
    """Writes the graph without checking it. The last tensor of batch is the target."""

    def loss_of(weights: dict[str, Tensor], data: list[Tensor]) -> Tensor:
        return criterion(torch.func.functional_call(model, weights, tuple(data[:-1])), data[-1])

    def step(weights: dict[str, Tensor], data: list[Tensor]) -> list[Tensor]:
        gradients, loss = torch.func.grad_and_value(loss_of)(weights, data)
        return [loss, *gradients.values()]

    weights = trained_weights(model)
    arguments = (weights, list(batch.values()))
    # The fused attention and oneDNN kernels have backward operators that do not decompose.
    with sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False):
        mode = "symbolic" if dynamic else "real"
        graph = make_fx(step, decompositions(), mode, _allow_non_fake_inputs=True)(*arguments)
    graph.graph.eliminate_dead_code()
    graph.recompile()
    torch.onnx.export(
        graph.eval(),
        arguments,
        path,
        input_names=[*weights, *batch],
        output_names=["loss", *(f"{name}_grad" for name in weights)],
        dynamic_shapes=({name: {} for name in weights}, [{0: "batch"} for _ in batch]) if dynamic else None,
        external_data=False,
        verbose=False,
    )
    drop_stack_traces(path)
