"""Three ways to execute a notebook must save the same outputs: nbconvert, papermill and `dopplernb run`."""

import fcntl
import json
import os
import pty
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import pytest
from harness import BINARY, GATEWAY_MANAGER, PATIENCE, ROOT, dopplernb, nbconvert, outputs_text, write_notebook

CELLS = (
    'for i := range steps { fmt.Println(label, i) }\nprintln("warning")',
    'doppler.Update("bar", "0%")\nfmt.Println("working")\ntime.Sleep(6e7)\ndoppler.Update("bar", "100%")',
    'fmt.Println("erased")\ntime.Sleep(6e7)\ndoppler.Clear()\ndoppler.HTML("<b>a\\nb</b>")',
    "image.NewGray(image.Rect(0, 0, 2, 2))",
)


@pytest.fixture
def sample(tmp_path):
    return write_notebook(tmp_path / "sample.ipynb", *CELLS, parameters='label := "step"\nsteps := 2')


def read_valid(path):
    """Validates the file itself, since nbformat.read would first mend it."""
    saved = json.loads(path.read_text())
    assert (saved["nbformat"], saved["nbformat_minor"]) == (4, 5)
    assert list(nbformat.validator.iter_validate(saved)) == []
    return nbformat.read(path, as_version=4)


def run(path, *flags, status=0):
    done = dopplernb("run", path, "-o", path.with_name("out.ipynb"), *flags)
    assert done.returncode == status, done.stdout + done.stderr
    return read_valid(path.with_name("out.ipynb")), done


def outputs(notebook):
    """Each cell's outputs, with neighbouring pieces of a stream joined, since where those are cut is chance."""
    cells = []
    for cell in notebook.cells:
        cells.append(joined := [])
        for output in cell.outputs:
            if joined and output.output_type == "stream" and joined[-1].get("name") == output.name:
                joined[-1]["text"] += output.text
            else:
                joined.append(dict(output))
    return cells


@pytest.mark.parametrize("transport", ["zeromq", "serve"])
def test_run_saves_what_nbconvert_saves(sample, server, transport):
    theirs = nbconvert(sample, server if transport == "serve" else None)
    ours, _ = run(sample)
    assert outputs_text(theirs) == "step 0\nstep 1\nwarning\n100%working\n<b>a\nb</b>image 2×2"
    assert outputs(ours) == outputs(theirs)
    assert ours.metadata.language_info == theirs.metadata.language_info
    assert server.request("GET", "/api/kernels").json() == []


@pytest.mark.parametrize("transport", ["zeromq", "serve"])
def test_papermill(sample, server, transport):
    result = sample.with_name("papermill.ipynb")
    command = [sys.executable, "-m", "papermill", sample, result]
    if transport == "serve":
        call = f"execute_notebook(*sys.argv[1:], kernel_manager_class={GATEWAY_MANAGER!r})"
        command[1:3] = ["-c", f"import papermill, sys; papermill.{call}"]
    subprocess.run(command, check=True, timeout=PATIENCE, env=os.environ | server.gateway_environment)
    assert outputs(nbformat.read(result, as_version=4)) == outputs(run(sample)[0])


def test_run_lays_the_file_out_as_jupyter_does(sample):
    notebook, _ = run(sample)
    assert sample.with_name("out.ipynb").read_text() == nbformat.writes(notebook) + "\n"


def test_parameters(sample):
    notebook, done = run(sample, "-p", "steps=1", "-p", 'label=a "b"')
    assert notebook.cells[1].metadata.tags == ["injected-parameters"]
    assert outputs_text(notebook).startswith('a "b" 0\nwarning')
    assert 'a "b" 0\n' in done.stdout and "\x1b" not in done.stdout
    assert "cannot use" in run(sample, "-p", "steps=1.5", status=1)[1].stderr


def test_an_untidy_notebook_is_run_in_place_and_in_its_own_folder(tmp_path):
    (tmp_path / "data.txt").write_text("beside")
    path = tmp_path / "untidy.ipynb"
    cells = [{"cell_type": "code", "source": "x := 1\r\n!cat data.txt\r\nx", "metadata": {"mine": 1}}]
    text = json.dumps({"nbformat": 4, "nbformat_minor": 0, "metadata": {"mine": [2]}, "cells": cells}, indent=2)
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert dopplernb("run", "-o", path, path).returncode == 0
    notebook = read_valid(path)
    assert (outputs_text(notebook), notebook.metadata.mine, notebook.cells[0].metadata.mine) == ("beside1", [2], 1)


def test_failures_keep_the_outputs_so_far(tmp_path):
    path = write_notebook(tmp_path / "a.ipynb", '"first"', "nosuch()", '"third"')
    notebook, done = run(path, status=1)
    assert outputs_text(notebook) == "first" and "cell 2 failed: line 1: undefined: nosuch" in done.stderr
    assert outputs_text(run(path, "--allow-errors")[0]) == "firstthird"

    path = write_notebook(path, "for {}", '"second"')
    notebook, done = run(path, "--timeout", "300ms", status=1)
    assert notebook.cells[0].outputs[0].ename == "Interrupted" and "time-out of 300ms" in done.stderr


def test_a_run_that_keeps_going_reports_every_gate(tmp_path: Path) -> None:
    gates = ('doppler.Assert(false, "a <b> & c")', 'fmt.Print("\\x00\\x1b[1mgo]]>")', 'doppler.Assert(1 > 2, "slow")')
    path, report = write_notebook(tmp_path / "gates.ipynb", *gates), tmp_path / "report.xml"
    _, done = run(path, "--keep-going", "--junit", report, status=1)
    assert "2 cells failed" in done.stderr and "cell 3 failed" in done.stderr
    suite = ElementTree.parse(report).getroot()[0]
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["3", "2", "0", "0"]
    assert suite.findall("*/failure")[0].attrib["message"].endswith("assertion failed: a <b> & c")
    assert suite.findtext("*/system-out") == "\ufffdgo]]>"

    assert dopplernb("run", tmp_path / "missing.ipynb", "--junit", report).returncode == 1
    assert "no such file" in ElementTree.parse(report).findall("*/*/error")[0].attrib["message"]


def start_run(path: Path, hangup: signal.Handlers = signal.SIG_DFL) -> subprocess.Popen[str]:
    """Runs a notebook in place. A child inherits an ignored SIGHUP, so that must not depend on how the tests began."""
    before = signal.signal(signal.SIGHUP, hangup)
    try:
        return subprocess.Popen([BINARY, "run", path, "-o", path], stdout=subprocess.PIPE, text=True)
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_the_outputs_so_far(tmp_path, number):
    path = write_notebook(tmp_path / "a.ipynb", 'fmt.Println("started")\nfor {}')
    with start_run(path) as process:
        assert "started\n" in process.stdout
        process.send_signal(number)
        assert process.wait(PATIENCE) == 1
    assert outputs_text(read_valid(path)) == "started\n"


@pytest.mark.parametrize("obstacle", ["!kill -STOP $PPID", 'fmt.Print(strings.Repeat("unread\\n", 1e5))\nfor {}'])
def test_more_signals_end_the_wait_and_keep_the_outputs(tmp_path: Path, obstacle: str) -> None:
    """One signal is not enough for a worker that does not answer, or for a console that nobody reads."""
    path = write_notebook(tmp_path / "a.ipynb", '"first"', 'fmt.Println("started")\n' + obstacle, '"never"')
    with start_run(path) as process:
        assert process.stdout and "started\n" in process.stdout
        time.sleep(0.3)
        deadline = time.monotonic() + PATIENCE
        while process.poll() is None and time.monotonic() < deadline:
            process.send_signal(signal.SIGINT)
            time.sleep(0.02)
        process.kill()
    assert process.returncode == 1
    notebook = read_valid(path)
    assert outputs_text(notebook).startswith("firststarted\n") and notebook.cells[2].outputs == []
    assert "did not stop within" not in notebook.cells[1].outputs[-1].evalue


def test_a_run_under_nohup_outlasts_its_terminal(tmp_path: Path) -> None:
    path = write_notebook(tmp_path / "a.ipynb", 'fmt.Println("started")\ntime.Sleep(3e8)', '"second"')
    with start_run(path, signal.SIG_IGN) as process:
        assert process.stdout and "started\n" in process.stdout
        process.send_signal(signal.SIGHUP)
        assert process.wait(PATIENCE) == 0
    assert outputs_text(read_valid(path)) == "started\nsecond"


def test_a_terminal_gets_progress_in_place_and_pictures(sample):
    screen, terminal = pty.openpty()
    size = struct.pack("4H", 24, 80, 0, 0)
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, size)
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    shown = b""
    # A terminal holds only a kilobyte or so, so it is read while the notebook runs.
    with subprocess.Popen([BINARY, "run", sample], stdout=terminal, env=environment) as process:
        while b"Ran " not in shown:
            assert select.select([screen], [], [], PATIENCE)[0], shown
            shown += os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert process.returncode == 0
    assert "100%\r\n\x1b[1F\x1b[J100%" in shown.decode() and "▀" in shown.decode()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "Usage"),
        (["nosuch"], 2, 'no command "nosuch"'),
        (["run"], 2, "an argument is missing"),
        (["run", "sample.ipynb", "extra"], 2, 'unexpected argument "extra"'),
        (["run", "sample.ipynb", "--timeout", "5"], 2, "invalid value"),
        (["run", "missing.ipynb"], 1, "missing.ipynb: no such file"),
        (["run", "sample.ipynb", "-o", "no/folder.ipynb"], 1, "no/folder.ipynb"),
        (["run", "sample.ipynb", "-p", "step=1"], 1, "it has: label, steps"),
        (["run", "sample.ipynb", "--keep-going", "--allow-errors"], 2, "not both"),
        (["run", "sample.ipynb", "--junit", "no/folder.xml"], 1, "no/folder.xml"),
        (["run", "sample.ipynb", "--junit", "./sample.ipynb"], 1, "would replace the notebook"),
        (["run", "sample.ipynb", "--junit", "new", "-o", "./new"], 1, "would replace the notebook"),
        (["kernel"], 2, "-f is missing"),
        (["kernel", "-f", "sample.ipynb"], 1, "not a Jupyter connection file"),
        (["serve", "--addr", "8888"], 2, "missing port"),
        (["install", "--user", "--prefix", "."], 2, "not both"),
        (["worker"], 1, "not by hand"),
    ],
)
def test_mistakes_on_the_command_line_are_explained_before_anything_runs(sample, arguments, status, message):
    done = dopplernb(*arguments, cwd=sample.parent)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


@pytest.mark.parametrize(("command", "script"), [("tracer", "trace_transformers.py"), ("cluster", "run_on_cluster.py")])
def test_the_scripts_need_no_checkout(tmp_path: Path, command: str, script: str) -> None:
    done = dopplernb(command, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, (ROOT / "tools" / script).read_text())


@pytest.mark.parametrize("argument", ["version", "--version", "-version"])
def test_the_version_is_the_one_go_recorded(argument):
    recorded = subprocess.check_output(["go", "version", "-m", BINARY], text=True)
    version = next(line.split()[2] for line in recorded.splitlines() if line.startswith("\tmod\t"))
    done = dopplernb(argument)
    assert done.returncode == 0
    assert version in done.stdout
