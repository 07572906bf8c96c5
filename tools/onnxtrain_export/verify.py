"""Runs an export in ONNX Runtime, compares it with PyTorch, and puts it in place only if they agree."""

import copy
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import onnx
import torch
from torch import Tensor

# Microsoft's builds read this when they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

Tensors = Mapping[str, Tensor]
Runner = Callable[[Tensors], dict[str, Tensor]]


class ExportError(Exception):
    """The model cannot be exported, or its export does not compute what PyTorch does."""


@dataclass(frozen=True)
class Report:
    """What the check of an export found."""

    error: float  # the worst relative_error against PyTorch
    notes: tuple[str, ...] = ()  # ways in which training the file differs from training in PyTorch


def relative_error(got: Tensor, want: Tensor) -> float:
    """The smallest tol for which |got - want| <= tol * (max|want| + 0.001) holds throughout."""
    if got.shape != want.shape:
        raise ExportError(f"the export gives shape {list(got.shape)} where PyTorch gives {list(want.shape)}")
    if want.numel() == 0:
        return 0.0
    got, want = got.double(), want.double()
    return float((got - want).abs().max() / (want.abs().max() + 1e-3))


def compare(got: Tensors, want: Tensors, tolerance: float) -> float:
    """Returns the worst error, and raises ExportError if it is above tolerance or not a number."""
    errors = {name: relative_error(got[name], value) for name, value in want.items()}
    for name, error in errors.items():
        if not error <= tolerance:
            raise ExportError(f"{name} differs from PyTorch's by {error:.2g}, above the tolerance of {tolerance:g}")
    return max(errors.values())


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """Every node, those of subgraphs and local functions included."""
    pending = list(itertools.chain(model.graph.node, *(function.node for function in model.functions)))
    while pending:
        node = pending.pop()
        yield node
        pending.extend(inner for attribute in node.attribute for inner in attribute.g.node)


def drop_stack_traces(path: Path) -> None:
    """Removes the nodes' doc strings and metadata, which name files of the exporting machine."""
    model = onnx.load(path, load_external_data=False)
    for node in all_nodes(model):
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    path.write_bytes(model.SerializeToString())


def load_without_dropout(model: onnx.ModelProto, folder: Path) -> Runner:
    """Loads the model with every Dropout acting as the identity. Its external data is in folder."""
    model = copy.deepcopy(model)
    for node in all_nodes(model):
        if node.op_type == "Dropout":
            del node.input[1:]
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    outputs = [output.name for output in session.get_outputs()]
    accepted = {value.name for value in model.graph.input}

    def run(inputs: Tensors) -> dict[str, Tensor]:
        feed = {name: value.detach().numpy() for name, value in inputs.items() if name in accepted}
        return {name: torch.from_numpy(value) for name, value in zip(outputs, session.run(None, feed), strict=True)}

    return run


def load_file(path: Path) -> Runner:
    return load_without_dropout(onnx.load(path, load_external_data=False), path.parent)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a draft of path in a new folder. The folder's files move beside path only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as folder:
        yield Path(folder) / path.name
        for file in Path(folder).iterdir():
            file.replace(path.parent / file.name)


def with_one_more_example(batch: Tensor) -> Tensor:
    return torch.cat([batch, batch[:1]])
