"""PyTorch with fused Adam: pytorch_worker.py FOLDER [channels_last] [compile|autocast], or pytorch_worker.py update."""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file
from worker import LEARNING_RATE, serve
from workloads import WORKLOADS


def training_step(folder: Path, options: list[str]) -> Callable[[int], float]:
    workload = WORKLOADS[folder.name]
    model = workload.build().train()
    model.load_state_dict(load_file(folder / "weights.safetensors"))
    batches = load_file(folder / "batches.safetensors")
    targets = list(batches.pop("targets"))
    inputs = list(batches.pop("input_ids" if workload.published else "inputs"))
    others = {name: stack[0] for name, stack in batches.items()}  # a text model has one batch
    if "channels_last" in options:
        model = model.to(memory_format=torch.channels_last)
        inputs = [x.to(memory_format=torch.channels_last) for x in inputs]
    criterion = torch.nn.functional.cross_entropy if workload.classes else torch.nn.functional.mse_loss
    optimizer = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE, fused=True)

    def forward(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return criterion(model(x, **others), y)

    loss_of = torch.compile(forward) if "compile" in options else forward
    if "autocast" in options:
        loss_of = torch.autocast("cpu", torch.bfloat16)(loss_of)

    def step(i: int) -> float:
        optimizer.zero_grad()
        loss = loss_of(inputs[i % len(inputs)], targets[i % len(targets)])
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def update_alone() -> Callable[[int], float]:
    weights = torch.randn(10_000_000, requires_grad=True)
    weights.grad = torch.randn_like(weights) * 1e-3
    optimizer = torch.optim.Adam([weights], lr=LEARNING_RATE, fused=True)

    def step(_: int) -> float:
        optimizer.step()
        return 0

    return step


if __name__ == "__main__":
    serve(update_alone() if sys.argv[1] == "update" else training_step(Path(sys.argv[1]), sys.argv[2:]))
