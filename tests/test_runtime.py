"""Where the built binary finds the current WebGPU runtime, and what it says when it does not."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import BINARY, PATIENCE, ROOT, Kernel
from jupyter_client.manager import start_new_kernel

MODEL = ROOT / "engine/internal/arch/testdata/models/llama"
LOAD = f'm := doppler.Load("{MODEL}", doppler.Backend("webgpu"))'


@pytest.fixture
def library(monkeypatch: pytest.MonkeyPatch) -> Path:
    for name in ("DOPPLERNB_RUNTIME", "DOPPLERNB_RUNTIME_LIBRARY"):
        monkeypatch.delenv(name, raising=False)
    found = list(BINARY.parent.glob("libdopplernb_wgpu.*"))
    assert found, "the library is missing: run `make library`"
    return found[0]


@pytest.fixture
def alone(tmp_path: Path) -> Path:
    """The binary with no library beside it, as `go install` leaves it."""
    (tmp_path / "alone").mkdir()
    return Path(shutil.copy(BINARY, tmp_path / "alone"))


def run(*command: str | Path, cwd: Path | None = None, **environment: str) -> str:
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE, cwd=cwd, env=os.environ | environment
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def kernel_in(prefix: Path) -> Iterator[Kernel]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(prefix / "share" / "jupyter"))
        manager, client = start_new_kernel(kernel_name="dopplernb", cwd=prefix, startup_timeout=PATIENCE)
    try:
        yield Kernel(manager, client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_kernel_installed_through_a_link_finds_the_library_beside_the_binary(library: Path, tmp_path: Path) -> None:
    link = tmp_path / "dopplernb"
    link.symlink_to(BINARY)
    assert f"ok  runtime  current, from {library}\n" in run(link, "doctor")
    run(link, "install", "--prefix", tmp_path)
    with kernel_in(tmp_path) as kernel:
        assert "with the current runtime" in kernel.run(LOAD)


def test_install_keeps_a_library_that_the_variable_names(library: Path, alone: Path, tmp_path: Path) -> None:
    run(alone, "install", "--prefix", tmp_path, DOPPLERNB_RUNTIME_LIBRARY=str(library))
    with kernel_in(tmp_path) as kernel:
        assert "with the current runtime" in kernel.run(LOAD)


def test_no_library_is_taken_from_the_working_folder_or_the_loaders_path(library: Path, alone: Path) -> None:
    search = os.pathsep.join([str(library.parent), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])])
    report = run(alone, "doctor", cwd=library.parent, LD_LIBRARY_PATH=search)
    assert "--  runtime  linked" in report
    assert f"there is no runtime library at {alone.parent.resolve() / library.name}" in report
    assert "make library" in report


def test_load_tells_of_a_broken_library(library: Path, alone: Path, tmp_path: Path) -> None:
    (alone.parent / library.name).write_text("<html>Not found</html>")
    run(alone, "install", "--prefix", tmp_path)
    with kernel_in(tmp_path) as kernel:
        said = kernel.run(LOAD)
    assert "with the linked runtime" in said
    assert f"{library.name} does not load" in said
