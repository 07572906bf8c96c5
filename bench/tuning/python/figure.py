"""Draws the results that the Go command wrote: figure.py FOLDER PICTURE."""

import json
import math
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

BY_EPOCHS = {"alise": "ALiSE", "vekf": "EKF", "prodigy": "Prodigy", "schedule-free": "Schedule-free"}
ON_STREAMS = {
    "vekf": "EKF",
    "alise": "ALiSE",
    "river-forest": "River forest",
    "river-linear": "River linear",
    "vowpal-wabbit": "Vowpal Wabbit",
}
LEAST, MOST = 1 / 6, 8  # ratios beyond these are drawn at the edge, and count as MOST in a mean


def draw(axes: Any, title: str, results: list[Any], contenders: dict[str, str]) -> None:
    for row, name in enumerate(contenders):
        colour = "#1f6fb2" if name in ("alise", "vekf") else "#777777"
        scored = [result for result in results if name in result["Scores"]]
        ratios = [result["Scores"][name]["loss"] / result["Scores"]["adamw"]["loss"] for result in scored]
        for result, ratio in zip(scored, ratios, strict=True):
            height, fill = (row + 0.14, colour) if result["Test"] else (row - 0.14, "none")
            marker = ">" if ratio > MOST else "o"
            axes.plot(min(max(ratio, LEAST), MOST), height, marker, color=colour, mfc=fill, ms=5, clip_on=False)
        mean = math.exp(sum(math.log(min(ratio, MOST)) for ratio in ratios) / len(ratios))
        axes.plot([mean] * 2, [row - 0.32, row + 0.32], color="black", lw=2, clip_on=False)
        label = f"{mean:.2f}" + (f"\n{len(scored)} tasks" if len(scored) < len(results) else "")
        axes.annotate(label, (1.03, row), xycoords=("axes fraction", "data"), va="center", weight="bold")
    axes.axvline(1, color="black", lw=0.6)
    axes.set(title=title, xscale="log", xlim=(LEAST, MOST), ylim=(len(contenders) - 0.5, -0.5))
    axes.set_xticks([0.25, 0.5, 1, 2, 4, 8], ["¼", "½", "1", "2", "4", "8+"])
    axes.set_yticks(range(len(contenders)), contenders.values())
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)


def main(root: Path, picture: Path) -> None:
    results = json.loads((root / "results.json").read_text())
    epochs, streams = ([result for result in results if result["Stream"] == stream] for stream in (False, True))
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained", gridspec_kw={"wspace": 0.05})
    draw(left, f"{len(epochs)} tasks by epochs", epochs, BY_EPOCHS)
    draw(right, f"{len(streams)} streams", streams, ON_STREAMS)
    figure.supxlabel(
        "Loss with default settings, over that of Adam tuned in hindsight. Lower is better.\n"
        "Open dots are tuning tasks, filled dots are test tasks, and the bar is the geometric mean.",
        size=10,
    )
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
