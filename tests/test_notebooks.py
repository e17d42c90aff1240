"""The example notebooks, executed by stock nbconvert. Each one's last code cell checks its claims.

Under "dopplernb", a notebook's metadata holds values for its `parameters` cell:
- "test_parameters" make it quick, and are used unless DOPPLERNB_TEST_FULL=1;
- "other_parameters" are another input, as small as can be, with which it runs again under `dopplernb run`.
"""

import json
import os
import re
import shutil
import struct
import zlib

import nbformat
import pytest
from harness import FULL, ROOT, dopplernb, nbconvert, outputs_text, serving

pytestmark = pytest.mark.model

NOTEBOOKS = ROOT / "notebooks"
TOUR = "01-tour.ipynb"
TENSOR_CORES = "14-from-naive-to-tensor-cores.ipynb"
KERNEL = "13-writing-a-kernel.ipynb"
ROUND_TRIP = "18-vae-round-trip.ipynb"
ALL = {path.name for path in NOTEBOOKS.glob("[0-9][0-9]-*.ipynb")}
# Claims are checked only for a notebook's own inputs. Without this line they were passed over.
CHECKED = "The claims hold."
TINY = ROOT / "engine" / "internal" / "arch" / "testdata"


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


def write_picture(path, width, height, colour_type=2):
    """Writes a PNG of stripes: grey for the colour type 0, RGB for 2 and RGBA for 6."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    line = width * {0: 1, 2: 3, 6: 4}[colour_type]
    pixels = b"".join(b"\0" + bytes((5 * x + 9 * y) % 256 for x in range(line)) for y in range(height))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, colour_type, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(pixels)) + chunk(b"IEND", b""))


@pytest.fixture
def examples(tmp_path):
    """A copy of the notebooks, with the files that "other_parameters" name."""
    shutil.copytree(NOTEBOOKS, tmp_path, dirs_exist_ok=True)
    write_picture(tmp_path / "strip.png", 203, 37)
    (tmp_path / "reviews.csv").write_text("text,positive\nGreat.,1\nDull.,0\nFine.,1\nPoor.,0\nSuperb.,1\n")
    (tmp_path / "tiny-llama").symlink_to(TINY / "models" / "llama")
    (tmp_path / "tiny-idefics3").symlink_to(TINY / "vision" / "idefics3")
    return tmp_path


def run_with_another_input(path, environment=None, **changes):
    """Runs every cell with the notebook's "other_parameters", and returns the result."""
    parameters = nbformat.read(path, as_version=4).metadata.dopplernb.other_parameters | changes
    flags = [flag for name, value in parameters.items() for flag in ("-p", f"{name}={value}")]
    done = dopplernb("run", path, "-o", path, *flags, env=os.environ | (environment or {}))
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr
    return nbformat.read(path, as_version=4)


def test_the_tour_on_webgpu(tmp_path):
    text = outputs_text(nbconvert(prepare(TOUR, tmp_path), DOPPLERNB_BACKEND="webgpu"))
    assert "Instruct on webgpu (" in text and "Paris" in text and CHECKED in text


def test_the_tour_through_serve(tmp_path):
    path = prepare(TOUR, tmp_path)
    with serving(cwd=path.parent, DOPPLERNB_BACKEND="cpu") as server:
        text = outputs_text(nbconvert(path, server))
    assert "Instruct on cpu (" in text and "Paris" in text and CHECKED in text


def right_kernels(notebook):
    return re.findall(r"kernel (\w+) is right", outputs_text(notebook))


def test_tensor_cores(tmp_path):
    notebook = nbconvert(prepare(TENSOR_CORES, tmp_path))
    if "Steps 4 and 5 are left out" in outputs_text(notebook) and os.environ.get("CI") != "true":
        pytest.skip("this runtime or adapter has no cooperative matrices")
    assert right_kernels(notebook) == ["naive", "tiled", "registers", "oneMatrix", "manyMatrices"]
    assert CHECKED in outputs_text(notebook)


def test_tensor_cores_where_there_are_none_and_with_another_input(examples):
    notebook = run_with_another_input(examples / TENSOR_CORES, {"DOPPLERNB_RUNTIME": "linked"})
    assert right_kernels(notebook) == ["naive", "tiled", "registers"]
    text = outputs_text(notebook)
    assert "no cooperative matrices on the linked runtime" in text and "the runs agree" in text


@pytest.mark.parametrize("name", sorted(ALL - {TOUR, TENSOR_CORES}))
def test_notebook(name, tmp_path):
    notebook = nbconvert(prepare(name, tmp_path))
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert CHECKED in outputs_text(notebook)


@pytest.mark.parametrize("name", sorted(ALL - {TENSOR_CORES, KERNEL}))
def test_another_input(name, examples):
    run_with_another_input(examples / name)


@pytest.mark.parametrize(("width", "height", "colour_type"), [(1, 1, 0), (3, 700, 6)])
def test_the_round_trip_takes_any_picture(width, height, colour_type, examples):
    write_picture(examples / "odd.png", width, height, colour_type)
    run_with_another_input(examples / ROUND_TRIP, picture="odd.png")


def test_another_input_and_then_a_broken_kernel(examples):
    notebook = nbformat.read(examples / KERNEL, as_version=4)
    (kernel,) = [cell.source for cell in notebook.cells if cell.source.startswith("%%wgsl")]
    (comparison,) = [cell.source for cell in notebook.cells if cell.source.startswith("sound :=")]
    notebook.cells += map(nbformat.v4.new_code_cell, [kernel.replace("sum +=", "sum -="), comparison])
    nbformat.write(notebook, examples / KERNEL)

    result = run_with_another_input(examples / KERNEL)
    before, after = [cell.outputs[-1].data["text/plain"] for cell in result.cells if cell.source == comparison]
    assert "the runs agree" in before
    assert "the runs agree" not in after and "layer.0.ffn_gate" in after


@pytest.mark.parametrize("name", sorted(ALL))
def test_inputs_come_first_and_claims_last(name):
    cells = [cell for cell in nbformat.read(NOTEBOOKS / name, as_version=4).cells if cell.cell_type == "code"]
    assert "parameters" in cells[0].metadata.get("tags", [])
    assert not [cell.source for cell in cells[:-1] if "doppler.Assert(" in cell.source]
    assert name in (ROOT / "README.md").read_text()
    assert name == TOUR or name in (NOTEBOOKS / TOUR).read_text()
