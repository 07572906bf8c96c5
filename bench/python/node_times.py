"""Shows where the gradient graph that ../profile wrote spends its time: node_times.py FOLDER [THREADS]."""

import json
import math
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import onnxruntime
from safetensors.numpy import load_file

RUNS = 8
SHOWN = 25


def record_events(folder: Path, threads: int) -> list[dict[str, Any]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "profile")
    session = onnxruntime.InferenceSession(folder / "gradient.onnx", options)
    values = load_file(folder / "gradient.safetensors")
    for _ in range(RUNS):
        session.run(None, {spec.name: values[spec.name] for spec in session.get_inputs()})
    trace = Path(session.end_profiling())
    events = json.loads(trace.read_text())
    trace.unlink()
    return [event for event in events if event["name"].endswith("_kernel_time")]


def show(title: str, microseconds: Counter[str]) -> None:
    total = microseconds.total()
    print(f"\n{title}, of {total / 1000:.2f} ms")
    for name, time in microseconds.most_common(SHOWN):
        print(f"{time / 1000:9.2f} ms {time / total:4.0%}  {name}")


def main() -> None:
    # A node's fastest run is the one that other work disturbed least.
    fastest: dict[str, dict[str, Any]] = {}
    for event in record_events(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 1):
        node = event["args"]["node_index"]
        if event["dur"] < fastest.get(node, {}).get("dur", math.inf):
            fastest[node] = event
    by_operator: Counter[str] = Counter()
    by_shape: Counter[str] = Counter()
    for event in fastest.values():
        operator = event["args"]["op_name"]
        shapes = [shape for value in event["args"]["input_type_shape"] for shape in value.values()]
        by_operator[operator] += event["dur"]
        by_shape[f"{operator} {' '.join(map(str, shapes[:3]))}"] += event["dur"]
    show("By operator", by_operator)
    show("By operator and input shapes", by_shape)


if __name__ == "__main__":
    main()
