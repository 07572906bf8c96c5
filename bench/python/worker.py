"""The Python side of the protocol that bench/internal/worker describes."""

import sys
from collections.abc import Callable

LEARNING_RATE = 1e-4
CHECKED_STEPS = 3


def serve(step: Callable[[int], float]) -> None:
    for _ in range(CHECKED_STEPS):
        print("loss", step(0), flush=True)
    done = 0
    for line in sys.stdin:
        for _ in range(int(line)):
            loss = step(done)
            done += 1
        print("loss", loss, flush=True)
