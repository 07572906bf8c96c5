"""Checks expected gradients against central differences."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from .reference import Tensors

# The best step counts, since long steps cross kinks and short ones drown in float32 rounding.
STEPS = (3e-1, 1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4)


def worst_gap(loss: Callable[[Tensors], float], weights: Tensors, gradients: Tensors) -> float:
    """The worst gap, as a fraction of the gradient's norm, over one direction per weight and one for all together."""
    groups = [[name] for name in weights] + [list(weights)]
    return max(gap(loss, weights, {name: gradients[name] for name in names}) for names in groups)


def gap(loss: Callable[[Tensors], float], weights: Tensors, gradients: Tensors) -> float:
    gradient = torch.cat([value.reshape(-1) for value in gradients.values()]).double()
    direction = half_random(gradient)
    parts = dict(zip(gradients, direction.split([value.numel() for value in gradients.values()]), strict=True))

    def loss_at(step: float) -> float:
        moved = {name: (weights[name] + step * part.view(weights[name].shape)).float() for name, part in parts.items()}
        return loss(weights | moved)

    slope = float(gradient @ direction)
    best = min(abs((loss_at(step) - loss_at(-step)) / (2 * step) - slope) for step in STEPS)
    return best / (float(gradient.norm()) + 1e-3)


def half_random(gradient: Tensor) -> Tensor:
    """A unit vector that is half gradient, so that the slope along it is large, and half noise."""
    return F.normalize(F.normalize(gradient, dim=0) + 0.99 * F.normalize(torch.randn_like(gradient), dim=0), dim=0)
