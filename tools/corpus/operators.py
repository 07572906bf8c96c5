"""The ONNX operators that the corpus uses, as differentiable float64 PyTorch functions."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import onnx
import torch
import torch.nn.functional as F
from onnx import numpy_helper
from torch import Tensor

DTYPES = {1: torch.float64, 6: torch.int32, 7: torch.int64, 9: torch.bool, 11: torch.float64}


def widen(x: Any) -> Any:
    return x.double() if isinstance(x, Tensor) and x.is_floating_point() else x


def tensor(proto: onnx.TensorProto) -> Tensor:
    return torch.from_numpy(numpy_helper.to_array(proto).copy())


def ints(x: Any) -> list[int]:
    return x.reshape(-1).tolist() if isinstance(x, Tensor) else list(x)


def symmetric(pads: list[int] | None) -> Any:
    half = len(pads or []) // 2
    assert not pads or pads[:half] == pads[half:], pads
    return pads[:half] if pads else 0


def conv(
    x: Tensor,
    w: Tensor,
    b: Any = None,
    strides: Any = 1,
    pads: Any = None,
    dilations: Any = 1,
    group: int = 1,
    **a: Any,
) -> Tensor:
    if a.get("auto_pad") == "SAME_UPPER":
        return spatial("conv", x)(x, w, b, strides, "same", dilations, group)
    x = F.pad(x, torch.tensor(pads or [0, 0]).view(2, -1).T.flip(0).reshape(-1).tolist())
    return spatial("conv", x)(x, w, b, strides, 0, dilations, group)


def spatial(name: str, x: Tensor) -> Callable[..., Tensor]:
    return getattr(F, f"{name}{x.ndim - 2}d")


def reduction(f: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def op(x: Tensor, dims: Tensor | None = None, axes: Any = (), keepdims: int = 1, **_: Any) -> Tensor:
        return f(x, dim=ints(axes if dims is None else dims) or list(range(x.ndim)), keepdim=bool(keepdims))

    return op


def slice_(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None) -> Tensor:
    for i, (start, end) in enumerate(zip(ints(starts), ints(ends), strict=False)):
        axis, step = i if axes is None else int(axes[i]), 1 if steps is None else int(steps[i])
        x = x.index_select(axis, torch.tensor(range(x.shape[axis])[start:end:step], dtype=torch.int64))
    return x


def pad(x: Tensor, pads: Tensor, value: Tensor | None = None, mode: str = "constant") -> Tensor:
    pairs = pads.view(2, -1).T.flip(0).reshape(-1).tolist()
    if mode == "constant":
        return F.pad(x, pairs, value=0 if value is None else value.item())
    return F.pad(x, pairs[:-4], {"edge": "replicate", "wrap": "circular"}.get(mode, mode))


def resize(
    x: Tensor, roi: Any = None, scales: Any = None, sizes: Any = None, mode: str = "nearest", **a: Any
) -> Tensor:
    size = ints(sizes)[2:] if sizes is not None else [int(n * s) for n, s in zip(x.shape[2:], scales[2:], strict=False)]
    corners = None if mode == "nearest" else a["coordinate_transformation_mode"] == "align_corners"
    return F.interpolate(
        x, size, mode={"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode), align_corners=corners
    )


def batch_norm(
    x: Tensor, w: Tensor, b: Tensor, mean: Tensor, var: Tensor, epsilon: float = 1e-5, training_mode: int = 0, **_: Any
) -> Tensor:
    shape = [-1] + [1] * (x.ndim - 2)
    if training_mode:
        var, mean = torch.var_mean(x, [0, *range(2, x.ndim)], correction=0)
    return (x - mean.view(shape)) * (w / (var + epsilon).sqrt()).view(shape) + b.view(shape)


def recurrent(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor,
    lengths: None = None,
    h0: Any = None,
    c0: Any = None,
    *,
    hidden_size: int,
    **a: Any,
) -> Any:
    """LSTM (gates i, o, f, c) and GRU (gates z, r, h), told apart by the number of gates."""
    results = []
    for d in range(len(w)):
        h, c = (x.new_zeros(x.shape[1], hidden_size) if s is None else s[d] for s in (h0, c0))
        steps, (wb, rb) = [], b[d].chunk(2)
        for step in x.flip(0) if d else x:
            p, q = (step @ w[d].T + wb).split(hidden_size, 1), (h @ r[d].T + rb).split(hidden_size, 1)
            gate = [(u + v).sigmoid() for u, v in zip(p, q, strict=False)]
            if len(gate) == 4:
                c = gate[2] * c + gate[0] * (p[3] + q[3]).tanh()
                h = gate[1] * c.tanh()
            else:
                assert a["linear_before_reset"]
                h = (1 - gate[0]) * (p[2] + gate[1] * q[2]).tanh() + gate[0] * h
            steps.append(h)
        results.append((torch.stack(steps[::-1] if d else steps), h, c))
    y, h, c = zip(*results, strict=False)
    return torch.stack(y, 1), torch.stack(h), torch.stack(c)


SAME = "Abs Add Cos Erf Exp IsNaN Log MatMul Mul Neg Pow Reciprocal Relu Sigmoid Sin Sqrt Sub Tanh Where"
OPS: dict[str, Callable[..., Any]] = {name: getattr(torch, name.lower()) for name in SAME.split()} | {
    "And": torch.logical_and,
    "Not": torch.logical_not,
    "Equal": torch.eq,
    "Greater": torch.gt,
    "Less": torch.lt,
    "GreaterOrEqual": torch.ge,
    "LessOrEqual": torch.le,
    "HardSwish": F.hardswish,
    "Softplus": F.softplus,
    "Conv": conv,
    "Slice": slice_,
    "Pad": pad,
    "Resize": resize,
    "BatchNormalization": batch_norm,
    "LSTM": recurrent,
    "GRU": recurrent,
    "ReduceSum": reduction(torch.sum),
    "ReduceMean": reduction(torch.mean),
    "ReduceMax": reduction(torch.amax),
    "ReduceL2": reduction(torch.linalg.vector_norm),
    "AveragePool": lambda x, kernel_shape, strides, pads=None, ceil_mode=0, count_include_pad=0, **_: spatial(
        "avg_pool", x
    )(x, kernel_shape, strides, symmetric(pads), bool(ceil_mode), bool(count_include_pad)),
    "Cast": lambda x, to, **_: x.to(DTYPES[to]),
    "CastLike": lambda x, like, **_: x.to(like.dtype),
    "Clip": lambda x, low=None, high=None: x.clamp(low, high),
    "Concat": lambda *xs, axis: torch.cat(xs, axis),
    "Constant": lambda **a: widen(torch.as_tensor(*a.values())),
    "ConstantOfShape": lambda shape, value=0.0: widen(torch.as_tensor(value)).reshape(()).expand(ints(shape)),
    "ConvTranspose": lambda x, w, b=None, strides=1, pads=None, dilations=1, group=1, output_padding=0, **_: spatial(
        "conv_transpose", x
    )(x, w, b, strides, symmetric(pads), output_padding, group, dilations),
    "Div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "Dropout": lambda x, *_, **__: (x, torch.ones_like(x, dtype=torch.bool)),
    "Einsum": lambda *xs, equation: torch.einsum(equation, *xs),
    "Elu": lambda x, alpha=1.0: F.elu(x, alpha),
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, ints(shape))),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": lambda x, i, axis=0: x.index_select(axis, i.reshape(-1) % x.shape[axis]).reshape(
        x.shape[: axis % x.ndim] + i.shape + x.shape[axis % x.ndim + 1 :]
    ),
    "Gelu": F.gelu,
    "Gemm": lambda a, b, c=0, alpha=1, beta=1, transA=0, transB=0: (
        alpha * (a.T if transA else a) @ (b.T if transB else b) + beta * c
    ),
    "GlobalAveragePool": lambda x: x.mean(list(range(2, x.ndim)), keepdim=True),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "Identity": lambda x: x,
    "If": lambda condition, then_branch, else_branch: then_branch() if condition else else_branch(),
    "InstanceNormalization": lambda x, w, b, epsilon=1e-5: F.instance_norm(x, weight=w, bias=b, eps=epsilon),
    "LayerNormalization": lambda x, w, b=None, axis=-1, epsilon=1e-5, **_: F.layer_norm(
        x, x.shape[axis:], w, b, epsilon
    ),
    "LeakyRelu": lambda x, alpha=0.01: F.leaky_relu(x, alpha),
    "LogSoftmax": lambda x, axis=-1: x.log_softmax(axis),
    "Max": lambda *xs: reduce(torch.maximum, xs),
    "MaxPool": lambda x, kernel_shape, strides, pads=None, dilations=1, ceil_mode=0, **_: spatial("max_pool", x)(
        x, kernel_shape, strides, symmetric(pads), dilations, ceil_mode=bool(ceil_mode), return_indices=False
    ),
    "Min": lambda *xs: reduce(torch.minimum, xs),
    "Mod": lambda a, b, fmod=0: a.fmod(b) if fmod else a % b,
    "Range": lambda start, end, step: torch.arange(start.item(), end.item(), step.item(), dtype=start.dtype),
    "Reshape": lambda x, shape, allowzero=0: x.reshape(
        [n if n or allowzero else x.shape[i] for i, n in enumerate(ints(shape))]
    ),
    "SequenceAt": lambda sequence, i: sequence[int(i)],
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end], dtype=torch.int64),
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Split": lambda x, sizes=None, axis=0, num_outputs=0: (
        x.chunk(num_outputs, axis) if sizes is None else x.split(ints(sizes), axis)
    ),
    "SplitToSequence": lambda x, sizes, axis=0, **_: [x.split(sizes.tolist(), axis)],
    "Squeeze": lambda x, axes=None: x.squeeze() if axes is None else x.squeeze(ints(axes)),
    "Tile": lambda x, repeats: x.repeat(ints(repeats)),
    "Transpose": lambda x, perm=None: x.permute(perm or list(range(x.ndim))[::-1]),
    "Trilu": lambda x, k=0, upper=1: x.triu(int(k)) if upper else x.tril(int(k)),
    "Unsqueeze": lambda x, axes: reduce(torch.unsqueeze, sorted(a % (x.ndim + axes.numel()) for a in ints(axes)), x),
}
