"""The example notebooks, executed by stock nbconvert. They check their own results with doppler.Assert.

Under "dopplernb", a notebook's metadata can hold "test_parameters": values for its `parameters` cell that make it
quick. They are used unless DOPPLERNB_TEST_FULL=1.
"""

import json
import os
import re
import shutil

import nbformat
import pytest
from harness import FULL, ROOT, nbconvert, outputs_text, serving

pytestmark = pytest.mark.model

NOTEBOOKS = ROOT / "notebooks"
TOUR = "01-tour.ipynb"
TENSOR_CORES = "15-from-naive-to-tensor-cores.ipynb"
OTHERS = sorted({path.name for path in NOTEBOOKS.glob("[0-9][0-9]-*.ipynb")} - {TOUR, TENSOR_CORES})


def prepare(name, folder):
    """Copies the notebooks and their data, and returns the named one at the size to test."""
    path = shutil.copytree(NOTEBOOKS, folder / "notebooks") / name
    notebook = nbformat.read(path, as_version=4)
    settings = {} if FULL else notebook.metadata.get("dopplernb", {})
    if parameters := settings.get("test_parameters"):
        (index,) = [index for index, cell in enumerate(notebook.cells) if "parameters" in cell.metadata.get("tags", [])]
        assignments = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in parameters.items()]
        notebook.cells.insert(index + 1, nbformat.v4.new_code_cell("\n".join(assignments)))
        nbformat.write(notebook, path)
    return path


def test_the_tour_on_webgpu(tmp_path):
    text = outputs_text(nbconvert(prepare(TOUR, tmp_path), DOPPLERNB_BACKEND="webgpu"))
    assert "Instruct on webgpu (" in text and "Paris" in text


def test_the_tour_through_serve(tmp_path):
    path = prepare(TOUR, tmp_path)
    with serving(cwd=path.parent, DOPPLERNB_BACKEND="cpu") as server:
        text = outputs_text(nbconvert(path, server))
    assert "Instruct on cpu (" in text and "Paris" in text


def right_kernels(notebook):
    return re.findall(r"kernel (\w+) is right", outputs_text(notebook))


def test_tensor_cores(tmp_path):
    notebook = nbconvert(prepare(TENSOR_CORES, tmp_path))
    if "Steps 4 and 5 are left out" in outputs_text(notebook) and os.environ.get("CI") != "true":
        pytest.skip("this runtime or adapter has no cooperative matrices")
    assert right_kernels(notebook) == ["naive", "tiled", "registers", "oneMatrix", "manyMatrices"]


def test_tensor_cores_where_there_are_none(tmp_path):
    notebook = nbconvert(prepare(TENSOR_CORES, tmp_path), DOPPLERNB_RUNTIME="linked")
    assert right_kernels(notebook) == ["naive", "tiled", "registers"]
    text = outputs_text(notebook)
    assert "no cooperative matrices on the linked runtime" in text and "the runs agree" in text


@pytest.mark.parametrize("name", OTHERS)
def test_notebook(name, tmp_path):
    notebook = nbconvert(prepare(name, tmp_path))
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert outputs_text(notebook)
