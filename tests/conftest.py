"""Registers the built binary in a Jupyter set-up of the tests' own, so that the user's is neither read nor changed."""

import os
import sys
from pathlib import Path

import pytest
from harness import BINARY, PATIENCE, Kernel, chromium_path, dopplernb, serving
from jupyter_client.manager import start_new_kernel
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="session", autouse=True)
def jupyter_home(tmp_path_factory):
    assert BINARY.exists(), f"{BINARY} is missing: run `make build`"
    home = tmp_path_factory.mktemp("jupyter")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CONFIG", "DATA", "RUNTIME"):
            patch.setenv(f"JUPYTER_{name}_DIR", str(home / name.lower()))
        patch.setenv("JUPYTER_PATH", str(home / "share" / "jupyter"))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        # Where it can import this, jsonschema spends over a second of every client's start on a grammar of IRIs,
        # which none of Jupyter's schemas uses.
        (home / "rfc3987_syntax.py").write_text("raise ImportError")
        patch.setenv("PYTHONPATH", str(home), prepend=os.pathsep)
        patch.setenv("no_proxy", "127.0.0.1,localhost", prepend=",")
        patch.delenv("DOPPLERNB_TOKEN", raising=False)
        installed = dopplernb("install", "--prefix", home)
        assert installed.returncode == 0, installed.stderr
        yield home


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # for crash reports
    manager, client = start_new_kernel(kernel_name="dopplernb", cwd=tmp_path, startup_timeout=PATIENCE)
    yield Kernel(manager, client)
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def server(tmp_path):
    with serving(cwd=tmp_path) as started:
        yield started


@pytest.fixture(scope="module")
def browser():
    executable = chromium_path()
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)
