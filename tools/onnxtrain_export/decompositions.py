"""Spells PyTorch's backward operators in forward ones, because only those have ONNX translations."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._decomp import core_aten_decompositions

from .verify import ExportError

aten = torch.ops.aten
Ints = Sequence[int]


def convolution_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    _bias_shape: Ints | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    _wanted: Sequence[bool] | None,
) -> tuple[Tensor, Tensor, Tensor]:
    source, result = (grad, x) if transposed else (x, grad)  # of the ordinary convolution
    if not transposed:
        axes = zip(source.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
        output_padding = [(size + 2 * pad - step * (taps - 1) - 1) % jump for size, taps, jump, pad, step in axes]
    dx = aten.convolution(grad, weight, None, stride, padding, dilation, not transposed, output_padding, groups)

    # The weight gradient is a convolution over the batch, with stride and dilation swapped.
    rows = source.unflatten(1, (groups, -1)).transpose(0, 2).flatten(1, 2)
    kernels = result.transpose(0, 1)
    dw = aten.convolution(rows, kernels, None, dilation, padding, stride, False, [0] * len(padding), groups)
    dw = dw.transpose(0, 1)[(..., *map(slice, weight.shape[2:]))]
    return dx, dw, grad.sum([0, *range(2, grad.ndim)])


def max_pool_backward(grad: Tensor, x: Tensor, *arguments: Any) -> Tensor:
    indices = arguments[-1]
    return torch.zeros_like(x).flatten(2).scatter_add(2, indices.flatten(2), grad.flatten(2)).view(x.shape)


def average_pool_backward(
    grad: Tensor,
    x: Tensor,
    kernel: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> Tensor:
    if ceil_mode or (any(padding) and not count_include_pad):
        raise ExportError("a gradient graph cannot hold average pooling whose windows differ in size")
    channels = x.shape[1]
    weight = torch.full((channels, 1, *kernel), 1 / (divisor or kernel[0] * kernel[1]))
    settings = (stride or kernel, padding, [1, 1], False, [0, 0], channels, None)
    return convolution_backward(grad, x, weight, None, *settings)[0]


def nearest_upsampling_backward(grad: Tensor, output_size: Ints, input_size: Ints, *_scales: float | None) -> Tensor:
    batch, channels, height, width = input_size
    if output_size[0] % height or output_size[1] % width:
        raise ExportError("a gradient graph can hold nearest upsampling by whole factors only")
    return grad.reshape(batch, channels, height, -1, width, output_size[1] // width).sum((3, 5))


def full_like(x: Tensor, value: float = 0, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    return torch.full(x.shape, value, dtype=dtype or x.dtype)


def arange(*bounds: float, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    return torch.tensor(np.arange(*bounds).tolist(), dtype=dtype)


def decompositions() -> dict[Any, Callable[..., Any]]:
    # Without the core table, nll_loss exports with gradients too large by the batch size.
    return dict(core_aten_decompositions()) | {
        aten.convolution_backward.default: convolution_backward,
        aten.max_pool2d_with_indices_backward.default: max_pool_backward,
        aten.avg_pool2d_backward.default: average_pool_backward,
        aten.upsample_nearest2d_backward.default: nearest_upsampling_backward,
        # These three have translations, which fail.
        aten.full_like.default: full_like,
        aten.empty_like.default: full_like,
        aten.arange.start_step: arange,
    }
