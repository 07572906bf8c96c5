"""Exports a PyTorch model for onnxtrain: python tools/export.py --help. See docs/exporting.md."""

import sys

from onnxtrain_export.cli import main

if __name__ == "__main__":
    sys.exit(main())
