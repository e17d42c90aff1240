"""Runs Go code as a notebook's cell, under `dopplernb run`."""

import json
from pathlib import Path

from checkpoint import run_program


def load_call(model: Path, backend: str, kernel_path: str | None) -> str:
    """Returns the Go that loads a model. Its file names are absolute, since a cell runs in its notebook's folder."""
    arguments = [json.dumps(str(model.resolve())), f"doppler.Backend({json.dumps(backend)})"]
    if kernel_path:
        path = Path(kernel_path)
        arguments += [f"doppler.Path({json.dumps(str(path.resolve() if path.exists() else path))})"]
    return f"doppler.Load({', '.join(arguments)})"


def run_cell(dopplernb: str, code: str, folder: Path) -> str:
    """Runs code in a new process that works in folder, and returns what it printed."""
    cell: object = {"cell_type": "code", "metadata": {}, "source": code, "outputs": [], "execution_count": None}
    notebook = folder / "benchmark.ipynb"
    notebook.write_text(json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [cell]}))
    return run_program(dopplernb, "run", notebook)
