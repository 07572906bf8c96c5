"""Tiny fully connected models."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 12), nn.Tanh(), nn.Linear(12, 4))


class TwoInput(nn.Module):
    """A siamese pair: one tower used twice, a learned scalar, and an output that the loss does not use."""

    mean: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.randn(6))
        self.tower = nn.Sequential(nn.Linear(6, 10), nn.ReLU(), nn.Linear(10, 8))
        self.head = nn.Sequential(nn.Linear(8, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Linear(6, 1))
        self.log_scale = nn.Parameter(torch.tensor(0.7))

    def forward(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        a, b = (F.normalize(self.tower(x - self.mean), dim=1) for x in (left, right))
        return self.head((a - b).abs()) + self.log_scale.exp() * (a * b).sum(1, keepdim=True), a


def twin_norms() -> nn.Module:
    return nn.Sequential(nn.Linear(5, 8), nn.LayerNorm(8), nn.Tanh(), nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 3))
