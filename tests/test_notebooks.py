"""The example notebooks, executed by stock nbconvert. They check their own results with doppler.Assert.

Under "dopplernb", a notebook's metadata can hold "test_parameters": values for its `parameters` cell that make it
quick. They are used unless DOPPLERNB_TEST_FULL=1.
"""

import json
import shutil

import nbformat
import pytest
from harness import FULL, ROOT, nbconvert, outputs_text, serving

pytestmark = pytest.mark.model

NOTEBOOKS = ROOT / "notebooks"
TOUR = "01-tour.ipynb"
OTHERS = sorted({path.name for path in NOTEBOOKS.glob("[0-9][0-9]-*.ipynb")} - {TOUR})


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


@pytest.mark.parametrize("name", OTHERS)
def test_notebook(name, tmp_path):
    notebook = nbconvert(prepare(name, tmp_path))
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert outputs_text(notebook)
