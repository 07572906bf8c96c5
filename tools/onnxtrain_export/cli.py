"""The exporter's command line."""

import argparse
import importlib
import runpy
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from .gradient import export_gradient_graph
from .plain import export_model, forward, tensors_in
from .verify import ExportError, Report, Tensors

LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cross_entropy": F.cross_entropy,
    "mse": F.mse_loss,
    "l1": F.l1_loss,
    "huber": F.huber_loss,
    "bce_with_logits": F.binary_cross_entropy_with_logits,
}
DTYPES = {"float32": torch.float32, "int64": torch.int64, "int32": torch.int32, "bool": torch.bool}
DYNAMIC_SIZE = 2


@dataclass(frozen=True)
class Input:
    name: str
    shape: list[int]
    dynamic: dict[int, str]
    dtype: torch.dtype

    def example(self) -> Tensor:
        if self.dtype.is_floating_point:
            return torch.randn(self.shape)
        # Zeros and ones are valid both as tokens and as masks. The ones keep a mask's rows from being empty.
        values = torch.randint(2, self.shape)
        values[..., 0] = 1
        return values.to(self.dtype)


def parse_input(text: str) -> Input:
    """Reads NAME:AXES[:TYPE], where an axis is a size, a name, or NAME=SIZE."""
    name, _, rest = text.partition(":")
    axes, _, dtype = rest.partition(":")
    problem = argparse.ArgumentTypeError(
        f"{text!r} is not like input:batch,3,224,224 or ids:batch,length=16:int64 (types: {', '.join(DTYPES)})"
    )
    if not name or (dtype and dtype not in DTYPES):
        raise problem
    shape, dynamic = [], {}
    for index, axis in enumerate(axes.split(",")):
        label, _, size = axis.partition("=")
        if label.isidentifier():
            dynamic[index], size = label, size or str(DYNAMIC_SIZE)
        else:
            size = axis
        if not size.isdecimal() or int(size) == 0:
            raise problem
        shape.append(int(size))
    return Input(name, shape, dynamic, DTYPES[dtype or "float32"])


def parser() -> argparse.ArgumentParser:
    p = argparse.ArgumentParser(description="Export a PyTorch model for onnxtrain, and check it against PyTorch.")
    p.add_argument("model", help="torchvision:NAME, timm:NAME, FILE.py:FUNCTION or MODULE:FUNCTION")
    p.add_argument(
        "--input",
        type=parse_input,
        action="append",
        required=True,
        metavar="NAME:AXES[:TYPE]",
        help="one for each argument of forward, such as input:batch,3,224,224; named axes are dynamic",
    )
    p.add_argument("--out", type=Path, required=True, help="the ONNX file to write")
    p.add_argument("--output", action="append", metavar="NAME", help="one for each result (default: output)")
    p.add_argument("--weights", type=Path, help="a state dict, saved by torch.save or as safetensors")
    p.add_argument("--pretrained", action="store_true", help="download a torchvision or timm model's weights")
    p.add_argument("--classes", type=int, help="the number of classes of a torchvision or timm model")
    p.add_argument("--keep-dropout", action="store_true", help="export Dropout nodes")
    p.add_argument("--exporter", choices=["dynamo", "torchscript"], default="dynamo")
    p.add_argument("--opset", type=int, default=20)
    p.add_argument("--gradient", type=Path, metavar="FILE", help="also write a gradient graph, and its weights")
    p.add_argument("--loss", choices=LOSSES, default="cross_entropy", help="the gradient graph's loss")
    p.add_argument("--tolerance", type=float, default=1e-4, help="the largest relative error that passes")
    return p


def build_model(reference: str, pretrained: bool, classes: int | None) -> nn.Module:
    source, _, name = reference.rpartition(":")
    if not source:
        raise ExportError(f"{reference!r} is not torchvision:NAME, timm:NAME, FILE.py:FUNCTION or MODULE:FUNCTION")
    options: dict[str, Any] = {} if classes is None else {"num_classes": classes}
    if source == "timm":
        return importlib.import_module("timm").create_model(name, pretrained=pretrained, **options)
    if source == "torchvision":
        weights = "DEFAULT" if pretrained else None
        return importlib.import_module("torchvision.models").get_model(name, weights=weights, **options)
    if pretrained or options:
        raise ExportError("--pretrained and --classes are for torchvision and timm models")
    sys.path.insert(0, str(Path(source).parent if source.endswith(".py") else Path.cwd()))
    names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    if name not in names:
        raise ExportError(f"{source} does not define {name}")
    return names[name] if isinstance(names[name], nn.Module) else names[name]()


def load_weights(model: nn.Module, path: Path) -> None:
    safetensors = path.suffix == ".safetensors"
    model.load_state_dict(load_file(path) if safetensors else torch.load(path, "cpu", weights_only=True))


def example_target(loss: str, output: Tensor) -> Tensor:
    if loss == "cross_entropy":
        return torch.randint(output.shape[1], (output.shape[0], *output.shape[2:]))
    return torch.rand(output.shape)


def show(path: Path, report: Report) -> None:
    print(f"wrote {path}: differs from PyTorch by {report.error:.1e}")
    for note in report.notes:
        print(f"  note: {note}")


def export(arguments: argparse.Namespace) -> None:
    torch.manual_seed(0)
    model = build_model(arguments.model, arguments.pretrained, arguments.classes).eval()
    if arguments.weights:
        load_weights(model, arguments.weights)
    inputs: Tensors = {spec.name: spec.example() for spec in arguments.input}
    report = export_model(
        model,
        inputs,
        arguments.out,
        outputs=arguments.output,
        dynamic={spec.name: spec.dynamic for spec in arguments.input if spec.dynamic},
        keep_dropout=arguments.keep_dropout,
        exporter=arguments.exporter,
        opset=arguments.opset,
        tolerance=arguments.tolerance,
    )
    show(arguments.out, report)
    if arguments.gradient:
        report = export_gradient_graph(
            model,
            lambda result, target: LOSSES[arguments.loss](tensors_in(result)[0], target),
            inputs,
            example_target(arguments.loss, forward(model, inputs)[0]),
            arguments.gradient,
            dynamic_batch=all(0 in spec.dynamic for spec in arguments.input),
            tolerance=arguments.tolerance,
        )
        show(arguments.gradient, report)


def main() -> int:
    warnings.simplefilter("ignore")  # PyTorch warns of its own internals. The check says whether the file is right.
    try:
        export(parser().parse_args())
    except (ExportError, ImportError, OSError, RuntimeError, ValueError) as error:
        print(f"export: {error}", file=sys.stderr)
        return 2
    return 0
