"""Exports PyTorch models for onnxtrain, and checks each file against PyTorch before it is written."""

from .gradient import export_gradient_graph
from .plain import export_model
from .verify import ExportError, Report

__all__ = ["ExportError", "Report", "export_gradient_graph", "export_model"]
