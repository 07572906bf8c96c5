"""Records PyTorch's SGD and AdamW trajectories for the tests of package optimizer.

Run from the repository's root: python tools/record_optimizers.py
"""

import json
from collections.abc import Callable
from pathlib import Path

import torch
from torch.optim import SGD, AdamW, Optimizer
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, LRScheduler, SequentialLR, StepLR

OUTPUT = Path("optimizer/testdata/pytorch.json")
# Two vectors of the assembly, and a tail.
SIZE = 19
RECORDED_STEPS = (1, 2, 10, 100, 1000)

MakeOptimizer = Callable[[list[torch.Tensor]], Optimizer]
MakeSchedule = Callable[[Optimizer], LRScheduler]


def warmup_then_cosine(optimizer: Optimizer) -> LRScheduler:
    warmup = LinearLR(optimizer, start_factor=1 / 50, total_iters=49)
    cosine = CosineAnnealingLR(optimizer, T_max=950, eta_min=0.001)
    return SequentialLR(optimizer, [warmup, cosine], milestones=[50])


CASES: dict[str, tuple[MakeOptimizer, MakeSchedule | None]] = {
    "adamw": (AdamW, None),
    "adamw_options": (
        lambda w: AdamW(w, lr=0.02, betas=(0.8, 0.95), eps=1e-3, weight_decay=0.3),
        None,
    ),
    "adamw_warmup_cosine": (lambda w: AdamW(w, lr=0.01), warmup_then_cosine),
    "sgd": (lambda w: SGD(w, lr=0.01, momentum=0.9), None),
    "sgd_nesterov_linear": (
        lambda w: SGD(w, lr=0.05, momentum=0.8, nesterov=True, weight_decay=0.1),
        lambda o: LinearLR(o, start_factor=1, end_factor=0.2, total_iters=500),
    ),
    "sgd_plain_steps": (
        lambda w: SGD(w, lr=0.1, weight_decay=0.1),
        lambda o: StepLR(o, step_size=300, gamma=0.5),
    ),
}


def trajectory(make_optimizer: MakeOptimizer, make_schedule: MakeSchedule | None) -> dict[int, list[float]]:
    """Chases a moving target, with the gradient that the Go test also computes."""
    index = torch.arange(SIZE, dtype=torch.float64)
    weights = torch.cos(index).float()
    optimizer = make_optimizer([weights])
    schedule = make_schedule(optimizer) if make_schedule else None
    recorded = {}
    for step in range(max(RECORDED_STEPS)):
        weights.grad = ((index + 1) / 8 * (weights - torch.sin(0.7 * step + index))).float()
        optimizer.step()
        if schedule:
            schedule.step()
        if step + 1 in RECORDED_STEPS:
            recorded[step + 1] = [float(f"{value:.9g}") for value in weights.tolist()]
    return recorded


def main() -> None:
    cases = {name: trajectory(*case) for name, case in CASES.items()}
    OUTPUT.parent.mkdir(exist_ok=True)
    OUTPUT.write_text(json.dumps({"torch": torch.__version__, "cases": cases}) + "\n")


if __name__ == "__main__":
    main()
