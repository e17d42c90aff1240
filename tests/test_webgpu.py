"""Our kernels in Chromium's WebGPU, whose compiler is stricter than the engine's runtimes are."""

import json
import os
import re
import shutil
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlparse

import pytest
from harness import PATIENCE, ROOT, Kernel, chromium_path
from playwright.sync_api import Page, Route, sync_playwright

MODELS = ROOT / "engine" / "internal" / "arch" / "testdata" / "models"

RUN = "folder => import('./run_kernel.js').then(tool => tool.runKernel(folder))"
OPEN = "navigator.gpu.requestAdapter().then(a => a.requestDevice({requiredFeatures: [...a.features]}))"
COMPILE = """(device, code) => device.createShaderModule({code}).getCompilationInfo()
    .then(info => info.messages.map(m => `${m.type} at line ${m.lineNum}: ${m.message}`))"""

# The kernel that must run, the model and its options, and SaveKernel's arguments after the folder.
STEPS = [
    ("matvec_gated", "llama", "", '"layer.0.ffn_gate", doppler.DecodePhase'),
    ("matvec", "llama", 'doppler.Path("f16"), doppler.Quantize("q8_0")', '"logits", doppler.PrefillPhase'),
    ("attention_online", "llama", "", '"layer.0.attn_out", doppler.DecodePhase, doppler.Depth(300)'),
    ("attention_tiled", "mistral", "", '"layer.1.attn_out", doppler.PrefillPhase, doppler.PromptTokens(37)'),
    ("rope_append", "mistral", "", '"layer.0.q_rope", doppler.PrefillPhase, doppler.Depth(400)'),  # past the ring's end
    ("expert_tiled", "mixtral", "", '"layer.0.expert_out", doppler.PrefillPhase, doppler.PromptTokens(37)'),
]


@pytest.fixture
def page(tmp_path: Path) -> Iterator[Page]:
    """A page whose addresses are the test's files. Nothing listens there: WebGPU only needs the name localhost."""

    def serve(route: Route) -> None:
        route.fulfill(path=tmp_path / urlparse(route.request.url).path.lstrip("/"))

    (tmp_path / "index.html").write_text("<!doctype html>")
    shutil.copy(ROOT / "tools" / "run_kernel.js", tmp_path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=["--enable-unsafe-webgpu"])
        opened = browser.new_page()
        opened.route("**/*", serve)
        opened.goto("http://localhost/index.html")
        yield opened
        browser.close()


def without_halves(source: str) -> str:
    """Chromium's software adapter has no f16, so there a kernel is compiled with f32 in its place."""
    source = re.sub(r"\bf16\b", "f32", source.replace("enable f16;", ""))
    return re.sub(r"\b(vec\d|mat\dx\d|\d[\d.]*(?:e[-+]?\d+)?)h\b", r"\1f", source)


def test_every_portable_kernel_compiles(page: Page, tmp_path: Path) -> None:
    folder = tmp_path / "wgsl"
    folder.mkdir()
    test = ["./engine/internal/backend/webgpu", "-count=1", "-run=^TestEveryPortableKernelHasAStandardForm$"]
    environment = os.environ | {"DOPPLERNB_TEST_WGSL": str(folder)}
    subprocess.run([ROOT / "scripts" / "go-test.sh", *test], env=environment, check=True, timeout=10 * PATIENCE)
    written = {file.name.split(".")[0] for file in folder.iterdir()}
    for kernel in (ROOT / "wgsl" / "kernels").iterdir():
        assert kernel.stem in written or "coop" in kernel.read_text(), f"{kernel.name} was left out"

    device = page.evaluate_handle(OPEN)
    has_halves = device.evaluate("device => device.features.has('shader-f16')")
    assert device.evaluate(COMPILE, "const a = 1u >> 1u & 1u;"), "it must refuse what the runtimes let pass"
    faults = {}
    for file in sorted(folder.iterdir()):
        source = file.read_text()
        if messages := device.evaluate(COMPILE, source if has_halves else without_halves(source)):
            faults[str(file)] = messages
    assert not faults, json.dumps(faults, indent=1)[:4000]


def test_saved_kernels_give_their_expected_outputs(page: Page, kernel: Kernel, tmp_path: Path) -> None:
    for name, model, options, arguments in STEPS:
        tensor = arguments.split(",")[0]
        # The software adapter takes long over the tiles that suit a GPU.
        tiles = '.Set("SIDE_T", 2).Set("SIDE_N", 4).Set("DEPTH", 8)' if name == "expert_tiled" else ""
        kernel.run(f"""
            m := doppler.Load("{MODELS / model}", doppler.Backend("webgpu"), {options})
            v := m.With(doppler.Use(doppler.BuiltinKernel("{name}"){tiles}, {tensor}))
            v.SaveKernel("{name}", {arguments})""")
        manifest = json.loads((tmp_path / name / "kernel.json").read_text())
        assert manifest["kernel"] == name
        assert "check_loops" not in (tmp_path / name / "kernel.wgsl").read_text()
        errors = page.evaluate(RUN, name)
        assert "y" in errors and all(error <= manifest["tolerance"] for error in errors.values()), (name, errors)
        if name in ("attention_online", "rope_append"):
            assert set(errors) == {"y", "k_cache", "v_cache"}

    spoilt = shutil.copytree(tmp_path / "matvec_gated", tmp_path / "spoilt")
    with (spoilt / "x.bin").open("r+b") as file:
        file.write(struct.pack("<f", 9))
    assert page.evaluate(RUN, "spoilt")["y"] > 0.1
