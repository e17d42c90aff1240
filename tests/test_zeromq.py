"""The ZeroMQ kernel against jupyter_client and libzmq."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import zmq
from harness import PATIENCE, PROCESS_IDS, Kernel, assert_ended
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from jupyter_client.session import Session


@pytest.fixture
def connect(kernel):
    """Opens a raw socket to one of the kernel's ports."""
    context = zmq.Context()
    sockets = []

    def open_socket(kind, port, **options):
        opened = context.socket(kind)
        sockets.append(opened)
        for name, value in (options | {"rcvtimeo": PATIENCE * 1000}).items():
            setattr(opened, name, value)
        opened.connect(f"tcp://{kernel.manager.ip}:{port}")
        return opened

    yield open_socket
    context.destroy(linger=0)


def test_jupyter_finds_the_spec_and_its_logo(jupyter_home):
    spec = KernelSpecManager().get_kernel_spec("dopplernb")
    assert (spec.display_name, spec.language) == ("Go (dopplernb)", "go")
    assert Path(spec.resource_dir, "logo-64x64.png").read_bytes().startswith(b"\x89PNG")
    assert Path(spec.resource_dir).is_relative_to(jupyter_home)


def test_wrong_signatures_and_malformed_frames_are_refused(kernel, connect):
    kernel.run("x := 1")
    shell = connect(zmq.DEALER, kernel.manager.shell_port)
    honest = Session(key=kernel.manager.session.key)
    for key in (b"wrong", b""):
        Session(key=key).send(shell, "execute_request", {"code": "x = 2"})
    not_json = [b"{", b"{}", b"{}", b"{}"]
    for frames in ([b""], [b"<IDS|MSG>"], [b"\xff" * 300] * 9, [b"<IDS|MSG>", honest.sign(not_json), *not_json]):
        shell.send_multipart(frames)

    request = honest.send(shell, "execute_request", {"code": "x += 10"})
    _, first_reply = honest.recv(shell, mode=0)
    assert first_reply["parent_header"]["msg_id"] == request["msg_id"]
    assert kernel.run("x") == "11"


def test_silent_and_deaf_peers_stall_nobody(kernel, connect):
    manager = kernel.manager
    silent = [socket.create_connection((manager.ip, port)) for port in manager.ports]
    connect(zmq.SUB, manager.iopub_port, rcvhwm=1, rcvbuf=4096, subscribe=b"")
    for _ in range(12):
        assert len(kernel.run('fmt.Print(strings.Repeat("x", 1e6))')) == 1e6

    heartbeat = connect(zmq.REQ, manager.hb_port, heartbeat_ivl=10)
    for _ in range(3):
        heartbeat.send(b"ping")
        assert heartbeat.recv() == b"ping"
    for connection in silent:
        connection.close()


def test_twenty_thousand_lines_arrive_whole_and_merged(kernel):
    cell = kernel.finish(kernel.start("for i := range 20000 { fmt.Println(i) }"))
    assert cell.text == "".join(f"{i}\n" for i in range(20000))
    assert len(cell.messages) < 2000


def test_a_display_of_twenty_megabytes(kernel):
    cell = kernel.finish(kernel.start('doppler.SVG(strings.Repeat("x", 20e6))'))
    assert len(cell.messages[-2]["content"]["data"]["image/svg+xml"]) == 20e6


@pytest.mark.parametrize("how", ["message", "signal"])
def test_stop_keeps_the_variables(kernel, how):
    kernel.run("n := 0\nnext := func() int { n++; return n }")
    cell = kernel.wait_for(kernel.start('fmt.Print("started")\ntime.Sleep(time.Hour)'), "started")
    if how == "message":
        kernel.manager.interrupt_kernel()
    else:
        kernel.manager.signal_kernel(signal.SIGINT)
    assert kernel.finish(cell).reply["ename"] == "Interrupted"
    assert kernel.run("next()") == "1"


def test_stop_ends_a_download(kernel, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as hub:
        hub.settimeout(PATIENCE)
        kernel.run(f"%env HF_ENDPOINT=http://127.0.0.1:{hub.getsockname()[1]}\n%env HF_HUB_OFFLINE=0\n%env HF_TOKEN=")
        kernel.run(f"%env HF_HOME={tmp_path}\n%env HF_HUB_CACHE={tmp_path}\nx := 1")
        cell = kernel.start('doppler.Load("some/model", doppler.Backend("cpu"))')
        with hub.accept()[0] as stalled:
            stalled.settimeout(PATIENCE)
            assert b"some/model" in stalled.recv(1 << 16)
            kernel.manager.interrupt_kernel()
            assert kernel.finish(cell).reply["ename"] == "Interrupted"
            assert stalled.recv(1) == b"", "the request is given up, not left running"
    assert kernel.run("x") == "1"


@pytest.mark.model
def test_stop_ends_a_generation_and_the_model_still_works(kernel):
    kernel.run('m := doppler.Load("HuggingFaceTB/SmolLM2-135M-Instruct")\ngreedy := doppler.Temperature(0)')
    short = 'm.Generate("The capital of France is", greedy, doppler.MaxTokens(4), doppler.Quiet()).Text'
    before = kernel.run(short)
    assert "Paris" in before
    cell = kernel.wait_for(kernel.start('m.Generate("1, 2, 3, 4, 5,", greedy, doppler.MaxTokens(4000))'), "7")
    kernel.manager.interrupt_kernel()
    assert kernel.finish(cell).reply["ename"] == "Interrupted"
    assert kernel.run(short) == before


def test_restart_and_shutdown_are_clean(kernel):
    processes = kernel.run(f"x := 1\n{PROCESS_IDS}")
    kernel.manager.restart_kernel()
    kernel.client.wait_for_ready(timeout=PATIENCE)
    assert_ended(processes)
    assert "undefined: x" in kernel.fail("x")

    processes, supervisor = kernel.run(PROCESS_IDS), kernel.manager.provisioner.process
    kernel.client.shutdown()
    assert supervisor.wait(PATIENCE) == 0
    assert_ended(processes)


def test_nothing_outlives_a_killed_kernel(kernel):
    processes = kernel.run(PROCESS_IDS)
    kernel.wait_for(kernel.start('for { fmt.Println("printing") }'), "printing")
    kernel.manager.provisioner.process.kill()
    assert_ended(processes)


def test_nothing_outlives_a_killed_jupyter():
    script = f"""
import os
from jupyter_client.manager import start_new_kernel
_, client = start_new_kernel(kernel_name="dopplernb")
client.execute_interactive({PROCESS_IDS!r})
print(flush=True)
os._exit(0)
"""
    assert_ended(
        subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, timeout=PATIENCE).stdout
    )


def test_unix_sockets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's whole path must be short
    manager = KernelManager(kernel_name="dopplernb", transport="ipc", ip="kernel")
    manager.start_kernel()
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=PATIENCE)
        assert Kernel(manager, client).run("1 + 1") == "2"
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
    assert os.listdir(tmp_path) == []
