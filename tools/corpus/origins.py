"""Traces an export's initializers to PyTorch's parameters by value, and carries the gradients along."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from onnxtrain_export.verify import relative_error

from .reference import BATCH_NORM, Tensors


@dataclass
class Origin:
    method: str  # the corpus README lists them
    parameters: list[str]
    gradient: Tensor  # in the initializer's layout
    positions: Tensor | None = None  # of each element among all parameter elements, unless it is a function of them


def trace(model: nn.Module, gradients: Tensors, initializers: Tensors) -> dict[str, Origin]:
    origins = dict(stored_parameters(model, gradients, initializers))
    for value, origin in folded_parameters(model, gradients):
        for name, stored in initializers.items():
            if name not in origins and stored.shape == value.shape and stored.allclose(value, 1e-5, 1e-6):
                origins[name] = origin
    if lost := set(gradients) - {name for origin in origins.values() for name in origin.parameters}:
        raise ValueError(f"parameters traced to no initializer: {sorted(lost)}")
    return origins


def stored_parameters(model: nn.Module, gradients: Tensors, initializers: Tensors) -> Iterator[tuple[str, Origin]]:
    """The initializers that are parameters, or rearrangements of their elements."""
    parameters = {name: value.detach() for name, value in model.named_parameters()}
    values = torch.cat([value.reshape(-1) for value in parameters.values()])
    slopes = torch.cat([value.reshape(-1) for value in gradients.values()])
    owners = [name for name, value in parameters.items() for _ in range(value.numel())]
    ordered, order = values.sort()
    for name, stored in initializers.items():
        equal = [k for k, value in parameters.items() if value.equal(stored) and (k == name or k not in initializers)]
        at = order[torch.searchsorted(ordered, stored.reshape(-1)).clamp(max=len(order) - 1)]
        is_mask = set(stored.unique().tolist()) <= {0.0, 1.0}
        if equal:
            method = "autograd" if len(equal) == 1 else "autograd_merged"
            total = torch.stack([gradients[k] for k in equal]).sum(0)
            yield name, Origin(method, equal, total, owners.index(equal[0]) + torch.arange(stored.numel()))
        elif values[at].equal(stored.reshape(-1)) and not is_mask:
            sources = sorted({owners[i] for i in at.tolist()})
            yield name, Origin("autograd_rearranged", sources, slopes[at].view(stored.shape), at)


def folded_parameters(model: nn.Module, gradients: Tensors) -> Iterator[tuple[Tensor, Origin]]:
    """The values that an exporter's optimiser may have put in place of parameters."""
    for name, value in model.named_parameters():
        yield value.detach().exp(), Origin("autograd_folded", [name], gradients[name] / value.detach().exp())
    modules: list[tuple[str, Any]] = list(model.named_modules())
    layers = [(name, m) for name, m in modules if isinstance(m, nn.modules.conv._ConvNd | nn.Linear)]
    norms = [(name, m) for name, m in modules if isinstance(m, BATCH_NORM) and not m.training]
    for (layer_name, layer), (norm_name, norm) in itertools.product(layers, norms):
        if len(layer.weight) == norm.num_features:
            yield from folded_batch_norm(layer_name, layer, norm_name, norm, gradients)


def folded_batch_norm(
    layer_name: str, layer: Any, norm_name: str, norm: Any, gradients: Tensors
) -> Iterator[tuple[Tensor, Origin]]:
    """A folded layer has W' = W * s and b' = (b - mean) * s + beta, so dW' = dW / s and db' = dbeta."""
    scale = (norm.weight / (norm.running_var + norm.eps).sqrt()).detach()
    rows = scale.view(-1, *[1] * (layer.weight.ndim - 1))
    sources = [f"{layer_name}.weight", f"{norm_name}.weight"]
    yield layer.weight * rows, Origin("autograd_folded", sources, gradients[sources[0]] / rows)

    bias = ((0 if layer.bias is None else layer.bias) - norm.running_mean) * scale + norm.bias
    sources = [f"{norm_name}.bias"] + ([] if layer.bias is None else [f"{layer_name}.bias"])
    yield bias, Origin("autograd_folded", sources, gradients[sources[0]])


def reconcile(model: nn.Module, origins: dict[str, Origin], interpreted: Tensors) -> float:
    """Returns the worst gap between PyTorch's gradients and those of the exported graph.

    Where the two rightly differ, it checks what PyTorch does know, and puts the graph's gradient in origins.
    """
    positions = {name: origin.positions for name, origin in origins.items() if origin.positions is not None}
    everywhere = torch.cat(list(positions.values()))
    copies = everywhere.bincount()
    sums = everywhere.bincount(torch.cat([interpreted[name].reshape(-1) for name in positions]))
    gaps = {}
    for name, origin in origins.items():
        # For a parameter that the exporter copied, PyTorch knows only the sum over the copies.
        total = sums[positions[name]].view(origin.gradient.shape) if name in positions else interpreted[name]
        gaps[name] = relative_error(total, origin.gradient)
        if name in positions and copies[positions[name]].max() > 1:
            origin.method, origin.gradient = "interpreter_copy", interpreted[name]
    for prefix, module in model.named_modules():
        name = f"{prefix}.weight"
        if isinstance(module, nn.Embedding) and module.padding_idx is not None and gaps.get(name, 0) > 1e-4:
            other_rows = torch.arange(len(module.weight)) != module.padding_idx
            gaps[name] = relative_error(interpreted[name][other_rows], origins[name].gradient[other_rows])
            origins[name].method, origins[name].gradient = "interpreter_padding", interpreted[name]
    return max(gaps.values())
