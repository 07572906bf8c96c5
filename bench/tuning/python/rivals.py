"""Runs the rivals from their own packages, and skips runs that have a result: rivals.py FOLDER [PATTERN]."""

import json
import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from prepare import SEEDS, seeded
from prodigyopt import Prodigy
from river import forest, linear_model
from safetensors.torch import load_file
from schedulefree import AdamWScheduleFree
from tasks import EPOCHS, STREAMS, Epochs
from torch import Tensor, nn
from vowpalwabbit import Workspace

Data = dict[str, Tensor]
Score = dict[str, float]
Record = dict[int, float]
# A learner answers a record, and learns a record's target. An answer is a number, or each class's probability.
Learner = tuple[Callable[[Record], Any], Callable[[Record, Any], Any]]

# These two are as in bench/internal/suite.
UNSCORED = 100
LATE = 48
WORST = 1e30  # the loss of an answer that has diverged
LEAST_PROBABILITY = 1e-3  # spares a forest the infinite loss of a class that no tree voted for


def loss_of(outputs: Tensor, targets: Tensor) -> Tensor:
    return (nn.functional.mse_loss if targets.is_floating_point() else nn.functional.cross_entropy)(outputs, targets)


def by_epochs(name: str, task: Epochs, data: Data, seed: int) -> Score:
    """Uses each package's defaults, with the cosine that Prodigy's authors advise and a warm-up for schedule-free."""
    model, batches = seeded(task, seed), data[f"batches_{seed}"]
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if name == "prodigy":
        optimizer = Prodigy(weights)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    else:
        optimizer, schedule = AdamWScheduleFree(weights, warmup_steps=len(batches) // 20), None
        optimizer.train()
    for rows in batches:
        optimizer.zero_grad()
        loss_of(model(data["inputs"][rows]), data["targets"][rows]).backward()
        optimizer.step()
        if schedule:
            schedule.step()
    if not schedule:
        optimizer.eval()
    with torch.no_grad():
        outputs = torch.cat([model(piece) for piece in data["validation_inputs"].split(64)])
    targets = data["validation_targets"]
    accuracy = 0 if targets.is_floating_point() else (outputs.argmax(1) == targets).float().mean().item()
    return {"loss": loss_of(outputs, targets).item(), "accuracy": accuracy}


def river_learner(model: Any, classes: int) -> Learner:
    def answer(record: Record) -> Any:
        if not classes:
            return model.predict_one(record)
        shares = model.predict_proba_one(record)
        return [shares.get(label, 0) for label in range(classes)]

    return answer, model.learn_one


def river_linear(classes: int, _seed: int) -> Learner:
    kinds = {0: linear_model.LinearRegression, 2: linear_model.LogisticRegression}
    return river_learner(kinds.get(classes, linear_model.SoftmaxRegression)(), classes)


def river_forest(classes: int, seed: int) -> Learner:
    return river_learner((forest.ARFClassifier if classes else forest.ARFRegressor)(seed=seed), classes)


def vowpal_wabbit(classes: int, _seed: int) -> Learner:
    model = Workspace(f"--quiet --oaa {classes} --probabilities --loss_function logistic" if classes else "--quiet")

    def text(record: Record) -> str:
        return "| " + " ".join(f"x{column}:{value}" for column, value in record.items())

    return (
        lambda record: model.predict(text(record)),
        lambda record, target: model.learn(f"{target + 1 if classes else target} {text(record)}"),
    )


def on_stream(start: Callable[[int, int], Learner], data: Data, seed: int) -> Score:
    """Scores each row twice: just before it is learned, and LATE rows earlier."""
    classes = 0 if data["targets"].is_floating_point() else int(data["targets"].max()) + 1
    answer, learn = start(classes, seed)
    records = [dict(enumerate(inputs)) for inputs in data["inputs"].tolist()]
    targets, units = data["targets"].flatten().tolist(), data["units"].tolist()
    score: Score = defaultdict(float)
    for learned, record in enumerate(records):
        for prefix, row in [("", learned), ("late_", learned + LATE)]:
            if UNSCORED <= row < len(records):
                for name, value in judge(answer(records[row]), targets[row], units[row]).items():
                    score[prefix + name] += value / (len(records) - UNSCORED)
        learn(record, targets[learned])
    return score


def judge(answer: Any, target: Any, unit: float) -> Score:
    if isinstance(answer, list):
        loss = -math.log(max(answer[target], LEAST_PROBABILITY))
        return {"loss": loss, "accuracy": answer.index(max(answer)) == target}
    squared = min(unit * (answer - target) * (answer - target), WORST)
    return {"loss": squared if math.isfinite(squared) else WORST}


def main(root: Path, pattern: str) -> None:
    learners = {"river-linear": river_linear, "vowpal-wabbit": vowpal_wabbit, "river-forest": river_forest}
    runs: list[tuple[str, str, Callable[[Data, int], Score]]] = [
        (name, rival, partial(by_epochs, rival, task))
        for name, task in EPOCHS.items()
        for rival in ("prodigy", "schedule-free")
    ]
    runs += [(name, rival, partial(on_stream, start)) for rival, start in learners.items() for name in STREAMS]
    for name, rival, run in runs:
        for seed in SEEDS:
            result = root / name / f"{rival}-{seed}.json"
            if re.search(pattern, name) and not result.exists():
                print("running", result, file=sys.stderr)
                result.write_text(json.dumps(run(load_file(root / name / "data.safetensors"), seed)))


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    main(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else "")
