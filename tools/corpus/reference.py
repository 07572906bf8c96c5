"""A case's model and batch, and the loss and gradients that PyTorch gives for them."""

import copy
import zlib
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from onnxtrain_export.plain import tensors_in

from .specs import Spec

Tensors = dict[str, Tensor]
BATCH = 5
BATCH_NORM = nn.modules.batchnorm._BatchNorm


@dataclass(frozen=True)
class Result:
    output: Tensor
    loss: Tensor
    gradients: Tensors


@dataclass(frozen=True)
class Problem:
    spec: Spec
    model: nn.Module
    inputs: Tensors
    target: Tensor

    @property
    def batch(self) -> Tensors:
        return self.inputs | {"target": self.target}

    def criterion(self, result: object, target: Tensor) -> Tensor:
        output = tensors_in(result)[0]
        if self.spec.loss == "cross_entropy":
            return F.cross_entropy(output.movedim(self.spec.class_axis, -1).flatten(0, -2), target.flatten())
        loss = F.mse_loss if self.spec.loss == "mse" else F.binary_cross_entropy_with_logits
        return loss(output, target.to(output.dtype))

    def solve(self, dtype: torch.dtype) -> Result:
        """Runs PyTorch at the given precision, with dropout off."""
        model = copy.deepcopy(self.model).to(dtype)
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
        output = tensors_in(model(*(x.to(dtype) if x.is_floating_point() else x for x in self.inputs.values())))[0]
        loss = self.criterion(output, self.target)
        return Result(output.detach(), loss.detach(), gradients(loss, dict(model.named_parameters())))


def gradients(loss: Tensor, leaves: Tensors) -> Tensors:
    return dict(zip(leaves, torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True), strict=True))


def draw_problem(spec: Spec) -> Problem:
    """The model, its batch and its target, seeded by the case's name."""
    torch.manual_seed(zlib.crc32(spec.name.encode()))
    model = spec.build().train(spec.training)
    if spec.randomise:
        randomise(model)
    inputs = spec.inputs(BATCH)
    shape = list(tensors_in(copy.deepcopy(model)(*inputs.values()))[0].shape)
    if spec.loss == "cross_entropy":
        classes = shape.pop(spec.class_axis)
        return Problem(spec, model, inputs, torch.randint(classes, shape))
    return Problem(spec, model, inputs, torch.randn(shape) if spec.loss == "mse" else torch.randint(2, shape).float())


@torch.no_grad()
def randomise(model: nn.Module) -> None:
    """Gives every parameter element a value of its own, so that a value identifies its origin."""
    seen: set[float] = set()
    for parameter in model.parameters():
        parameter.add_(0.15 * torch.randn_like(parameter))
        flat = parameter.view(-1).numpy()
        for i in range(flat.size):
            while float(flat[i]) in seen:
                flat[i] = np.nextafter(flat[i], np.float32("inf"))
            seen.add(float(flat[i]))
    for module in model.modules():
        if isinstance(module, BATCH_NORM) and module.running_mean is not None and module.running_var is not None:
            module.running_mean.normal_(0, 0.2)
            module.running_var.uniform_(0.5, 1.5)
        if isinstance(module, nn.Embedding) and module.padding_idx is not None:
            module.weight[module.padding_idx] = 0
