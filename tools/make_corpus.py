"""Writes the gradient conformance corpus: python tools/make_corpus.py [NAME | NAME-EXPORTER ...]."""

import argparse
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import torch

from corpus.cases import write_case
from corpus.specs import SPECS, Spec

CORPUS = Path(__file__).resolve().parent.parent / "testdata" / "corpus"


def replace_case(spec: Spec, exporter: str, folder: Path) -> bool:
    """Reports whether the case passed its checks. If it did not, the folder stays as it was."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            checks = write_case(spec, exporter, Path(scratch))
        except Exception as error:  # One exporter's failure should not hide the other cases' results.
            print(folder.name, "FAILED", type(error).__name__, str(error.__cause__ or error)[:600], flush=True)
            return False
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for file in Path(scratch).iterdir():
            shutil.copyfile(file, folder / file.name)
    print(folder.name, checks, flush=True)
    return True


def main() -> int:
    cases = {f"{spec.name}-{exporter}": (spec, exporter) for spec in SPECS for exporter in spec.exporters}
    parser = argparse.ArgumentParser(description="Write the gradient conformance corpus.")
    parser.add_argument("names", nargs="*", help="models or cases, such as lenet or lenet-joint (default: all)")
    parser.add_argument("--out", type=Path, default=CORPUS)
    arguments = parser.parse_args()
    wanted = set(arguments.names or cases)
    if unknown := wanted - set(cases) - {spec.name for spec in SPECS}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}")

    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    passed = [
        replace_case(spec, exporter, arguments.out / name)
        for name, (spec, exporter) in cases.items()
        if wanted & {name, spec.name}
    ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
