"""Writes PyTorch's losses and gradients for the graph package's tests: python tools/loss_vectors.py."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Criterion = Callable[[Tensor, Tensor], Tensor]
DESTINATION = Path(__file__).parent.parent / "graph" / "testdata" / "losses.json"
CLASS_WEIGHTS = [0.5, 2.0, 0.0, 1.25]


def draw(*shape: int) -> Tensor:
    return (3 * torch.randn(shape, dtype=torch.float64)).round(decimals=2)


def listed(values: Tensor) -> dict[str, Any]:
    numbers = [float(f"{value:.8g}") for value in values.flatten().tolist()]
    return {"shape": list(values.shape), "values": numbers, "integer": not values.is_floating_point()}


def case(name: str, loss: dict[str, Any], scores: Tensor, target: Tensor, criterion: Criterion) -> dict[str, Any]:
    """The model multiplies each example by a gain of ones, and the gradient is that of the gain."""
    gain = torch.ones(scores.shape[1:], dtype=torch.float64, requires_grad=True)
    value = criterion(scores * gain, target)
    (gradient,) = torch.autograd.grad(value, gain)
    tensors = {"scores": listed(scores), "target": listed(target), "gradient": listed(gradient)}
    return {"name": name, "loss": loss, "value": value.item(), **tensors}


def cross_entropy(name: str, shape: list[int], axis: int, soft: bool, **options: Any) -> dict[str, Any]:
    positions = [size for i, size in enumerate(shape) if i != axis]
    target = draw(*shape).softmax(axis).round(decimals=3) if soft else torch.randint(shape[axis], positions)
    if "IgnoreLabel" in options:
        target.view(-1)[1::3] = options["IgnoreLabel"]
    weights = options.get("ClassWeights")

    def criterion(scores: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(
            scores.movedim(axis, 1),
            target.movedim(axis, 1) if soft else target,
            weight=torch.tensor(weights, dtype=torch.float64) if weights else None,
            ignore_index=options.get("IgnoreLabel", -100),
            label_smoothing=options.get("LabelSmoothing", 0.0),
        )

    return case(name, {"Kind": "cross_entropy", **options}, draw(*shape), target, criterion)


def cross_entropies() -> list[dict[str, Any]]:
    every_option: dict[str, Any] = {"ClassWeights": CLASS_WEIGHTS, "LabelSmoothing": 0.2}
    return [
        cross_entropy("labels", [5, 4], 1, False),
        cross_entropy("one label", [1, 4], 1, False),
        cross_entropy("class weights", [5, 4], 1, False, ClassWeights=CLASS_WEIGHTS),
        cross_entropy("smoothing", [5, 4], 1, False, LabelSmoothing=0.1),
        cross_entropy("ignored label", [5, 4], 1, False, IgnoreLabel=-100),
        cross_entropy("ignored class", [5, 4], 1, False, IgnoreLabel=0, ClassWeights=CLASS_WEIGHTS),
        cross_entropy("every option", [5, 4], 1, False, IgnoreLabel=-1, **every_option),
        cross_entropy("soft", [5, 4], 1, True),
        cross_entropy("soft with options", [5, 4], 1, True, **every_option),
        cross_entropy("tokens", [5, 3, 4], 2, False, IgnoreLabel=-100),
        cross_entropy("as many tokens as classes", [2, 4, 4], 2, False),
        cross_entropy("classes before time", [5, 4, 3], 1, False),
        cross_entropy("soft classes before time", [2, 4, 3], 1, True),
        cross_entropy("a named class axis", [2, 4, 4], 1, False, ClassAxis=-2),
        cross_entropy("pixels", [2, 4, 4, 4], 1, False, IgnoreLabel=255, **every_option),
        cross_entropy("pixels with classes last", [2, 2, 3, 4], 3, False),
    ]


def regressions() -> list[dict[str, Any]]:
    mse, squared = functional.mse_loss, {"Kind": "mse"}
    huber = partial(functional.huber_loss, delta=2.5)
    gaps = draw(5, 2)
    gaps[1::2, 0] = -999
    ignoring = {"Kind": "mse", "IgnoreLabel": -999}
    return [
        case("mse", squared, draw(5, 2, 3), draw(5, 2, 3), mse),
        case("mse of a column", squared, draw(5, 1), draw(5), lambda z, t: mse(z[:, 0], t)),
        case("mse of a flat row", squared, draw(5, 2, 3), draw(5, 6), lambda z, t: mse(z.flatten(1), t)),
        case("mse with gaps", ignoring, draw(5, 2), gaps, lambda z, t: mse(z[t != -999], t[t != -999])),
        case("l1", {"Kind": "l1"}, draw(5, 2), draw(5, 2), functional.l1_loss),
        case("huber", {"Kind": "huber", "Delta": 2.5}, draw(5, 4), draw(5, 4), huber),
    ]


def binary_cross_entropies() -> list[dict[str, Any]]:
    bce, plain = functional.binary_cross_entropy_with_logits, {"Kind": "bce_with_logits"}
    weighted, smoothed = {**plain, "ClassWeights": CLASS_WEIGHTS}, {**plain, "LabelSmoothing": 0.2}
    chances, labels = draw(5, 4).sigmoid().round(decimals=3), torch.randint(2, (5,))
    return [
        case("bce", plain, draw(5, 4), chances, bce),
        case("bce of huge logits", plain, 100 * draw(5, 4), chances, bce),
        case("bce of labels", plain, draw(5, 1), labels, lambda z, t: bce(z[:, 0], t.double())),
        case("bce weights", weighted, draw(5, 4), chances, partial(bce, pos_weight=torch.tensor(CLASS_WEIGHTS))),
        case("bce smoothing", smoothed, draw(5, 4), chances, lambda z, t: bce(z, 0.8 * t + 0.1)),
    ]


def main() -> None:
    torch.manual_seed(0)
    cases = cross_entropies() + regressions() + binary_cross_entropies()
    lines = [json.dumps(entry, separators=(",", ":")) for entry in cases]
    DESTINATION.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
