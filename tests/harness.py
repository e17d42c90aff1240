"""What the tests share: the binary, a Jupyter client that collects a cell's messages, and notebook files."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
import pytest
import requests

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("DOPPLERNB", ROOT / "bin" / "dopplernb")).resolve()
FULL = os.environ.get("DOPPLERNB_TEST_FULL") == "1"
KERNELSPEC = {"name": "dopplernb", "display_name": "Go (dopplernb)", "language": "go"}
GATEWAY_MANAGER = "jupyter_server.gateway.managers.GatewayKernelManager"
# Seconds. It only turns a hang into a failure.
PATIENCE = 120
# A cell that leaves a program running, and prints its id and the worker's.
PROCESS_IDS = "!sleep 600 & echo $! $PPID"


@dataclass
class Cell:
    """A request's broadcasts, in order, and its reply."""

    id: str
    messages: list = field(default_factory=list)
    reply: dict = field(default_factory=dict)

    @property
    def text(self):
        """The streams, and the plain form of displays and results."""
        contents = [message["content"] for message in self.messages]
        return "".join(content.get("text") or content.get("data", {}).get("text/plain", "") for content in contents)

    @property
    def idle(self):
        return any(message["content"].get("execution_state") == "idle" for message in self.messages)


class Kernel:
    """A kernel driven by jupyter_client."""

    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def start(self, code):
        return Cell(self.client.execute(code, allow_stdin=True))

    def read(self, cell, until):
        while not until():
            message = self.client.get_iopub_msg(timeout=PATIENCE)
            if message["parent_header"].get("msg_id") == cell.id:
                cell.messages.append(message)
        return cell

    def wait_for(self, cell, text):
        self.read(cell, lambda: text in cell.text or cell.idle)
        assert text in cell.text
        return cell

    def finish(self, cell):
        self.read(cell, lambda: cell.idle)
        while not cell.reply:
            reply = self.client.get_shell_msg(timeout=PATIENCE)
            if reply["parent_header"]["msg_id"] == cell.id:
                cell.reply = reply["content"]
        return cell

    def run(self, code):
        """Runs a cell that must succeed, and returns its text."""
        cell = self.finish(self.start(code))
        assert cell.reply["status"] == "ok", "\n".join(cell.reply.get("traceback", []))
        return cell.text

    def fail(self, code):
        """Runs a cell that must fail, and returns its traceback."""
        cell = self.finish(self.start(code))
        assert cell.reply["status"] == "error", cell.text
        return "\n".join(cell.reply["traceback"])


@dataclass
class Server:
    process: subprocess.Popen
    url: str
    token: str

    def request(self, method, path, **options):
        headers = {"Authorization": f"token {self.token}"}
        return requests.request(method, self.url + path, headers=headers, timeout=PATIENCE, **options)

    @property
    def gateway_environment(self):
        """What docs/remote.md tells users of nbconvert and papermill to set."""
        return {"JUPYTER_GATEWAY_URL": f"{self.url}/token/{self.token}"}


@contextmanager
def serving(*flags, cwd=None, **environment):
    """Runs `dopplernb serve` on a free port."""
    command = [BINARY, "serve", "--addr", "127.0.0.1:0", *flags]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=cwd, env=os.environ | environment
    ) as process:
        try:
            banner = process.stdout.readline()
            assert banner.startswith("Serving kernels at "), banner
            url, _, token = banner.split()[-1].partition("/?token=")
            yield Server(process, url, token)
        finally:
            process.terminate()


def chromium_path() -> str:
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not executable:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH: run `make setup`")
    return executable


def dopplernb(*arguments, **options):
    return subprocess.run([BINARY, *arguments], capture_output=True, text=True, timeout=PATIENCE, **options)


def write_notebook(path, *sources, parameters=None):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    if parameters:
        cells.insert(0, nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]}))
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNELSPEC}), path)
    return path


def outputs_text(notebook):
    """The streams and plain forms of all outputs."""
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "".join(output.get("text") or output.get("data", {}).get("text/plain", "") for output in outputs)


def nbconvert(path, server=None, **environment):
    """Executes a notebook with stock nbconvert, over ZeroMQ or through a server, and returns the result."""
    command = [sys.executable, "-m", "jupyter", "nbconvert", "--to", "notebook", "--execute", "--stdout", path]
    if server:
        command.append(f"--ExecutePreprocessor.kernel_manager_class={GATEWAY_MANAGER}")
        environment |= server.gateway_environment
    timeout = None if FULL else 10 * PATIENCE
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=timeout)
    assert done.returncode == 0, done.stderr[-4000:]
    return nbformat.reads(done.stdout, as_version=4)


def eventually(holds, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := holds()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.05)
    return result


def assert_ended(printed):
    """Waits for the end of the processes that the cell PROCESS_IDS printed."""
    ids = printed.split()
    assert len(ids) == 2 and all(text.isdigit() for text in ids), printed
    eventually(lambda: not any(is_running(int(text)) for text in ids), f"the end of processes {ids}")


def is_running(process_id):
    try:
        os.kill(process_id, 0)
        # An orphan stays a zombie in a container whose first process reaps none.
        return sys.platform != "linux" or ") Z " not in Path(f"/proc/{process_id}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return False
