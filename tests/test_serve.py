"""`dopplernb serve` against Python's websocket client and Jupyter's own framing code."""

import json
import ssl
import subprocess

import pytest
import requests
import websocket
from harness import PATIENCE, PROCESS_IDS, assert_ended, dopplernb, serving
from jupyter_client.jsonutil import json_default
from jupyter_client.session import Session
from jupyter_server.services.kernels.connection.base import deserialize_msg_from_ws_v1, serialize_msg_to_ws_v1

BINARY_FRAMING = "v1.kernel.websocket.jupyter.org"


def channels_url(server, **options):
    kernel = server.request("POST", "/api/kernels", json={}, **options).json()
    return f"{server.url.replace('http', 'ws', 1)}/api/kernels/{kernel['id']}/channels"


def connect(server, url, **options):
    return websocket.create_connection(
        url, header={"Authorization": f"token {server.token}"}, timeout=PATIENCE, **options
    )


def send(socket, code):
    session = Session()
    request = session.msg("execute_request", {"code": code})
    if socket.subprotocol == BINARY_FRAMING:
        socket.send_binary(serialize_msg_to_ws_v1(request, "shell", session.pack))
    else:
        socket.send(json.dumps(request | {"channel": "shell"}, default=json_default))


def receive_text(socket):
    """Reads up to the next idle status, and returns what was printed."""
    text = ""
    while True:
        if socket.subprotocol == BINARY_FRAMING:
            _, parts = deserialize_msg_from_ws_v1(socket.recv())
            content = json.loads(parts[3])
        else:
            content = json.loads(socket.recv())["content"]
        text += content.get("text", "")
        if content.get("execution_state") == "idle":
            return text


def run(socket, code):
    send(socket, code)
    return receive_text(socket)


@pytest.mark.parametrize("subprotocols", [None, [BINARY_FRAMING]])
def test_both_framings(server, subprotocols):
    socket = connect(server, channels_url(server), subprotocols=subprotocols)
    assert socket.subprotocol == (subprotocols and BINARY_FRAMING)
    assert run(socket, 'fmt.Print("héllo 😀")') == "héllo 😀"


def test_strangers_and_malformed_frames_are_refused_and_the_session_goes_on(server):
    url = channels_url(server)
    socket = connect(server, url)
    run(socket, "x := 1")

    for attempt, options in [
        (url, {}),
        (f"{url}?token=wrong", {}),
        (f"{url}?token={server.token}", {"origin": "https://evil.example"}),
        (f"{url}?token={server.token}", {"host": "evil.example", "suppress_origin": True}),
    ]:
        with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
            websocket.create_connection(attempt, **options)
    assert requests.post(f"{server.url}/api/kernels", timeout=PATIENCE).status_code == 403

    vandal = connect(server, url)
    vandal.send('{"header": 7}')
    opcode, reason = vandal.recv_data()
    assert (opcode, int.from_bytes(reason[:2], "big")) == (websocket.ABNF.OPCODE_CLOSE, 1007)
    assert run(socket, "fmt.Print(x)") == "1"

    server.process.terminate()
    log = server.process.stdout.read()
    assert "refused a message" in log and server.token not in log
    assert server.process.wait(PATIENCE) == 0


def test_output_is_replayed_to_a_client_that_was_away(server, tmp_path):
    url = channels_url(server)
    laptop, other = connect(server, f"{url}?session_id=laptop"), connect(server, url)
    send(laptop, "!until [ -e go ]; do sleep 0.01; done; echo missed")
    laptop.recv()
    laptop.close()
    (tmp_path / "go").touch()
    assert receive_text(other) == "missed\n"
    assert receive_text(connect(server, f"{url}?session_id=laptop")) == "missed\n"


def test_a_given_token_is_neither_printed_nor_passed_to_cells():
    with serving(DOPPLERNB_TOKEN="Chosen") as server:
        assert server.token == ""
        server.token = "Chosen"
        environment = run(connect(server, channels_url(server)), "!env")
        assert "PATH=" in environment and "Chosen" not in environment


def test_tls(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    with serving("--tls-cert", certificate, "--tls-key", key) as server:
        assert server.url.startswith("https://")
        url = channels_url(server, verify=str(certificate))
        socket = connect(server, url, sslopt={"context": ssl.create_default_context(cafile=certificate)})
        assert run(socket, "fmt.Print(1 + 1)") == "2"
    assert dopplernb("serve", "--tls-cert", certificate).returncode == 2


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_no_process_outlives_the_server(server, end):
    processes = run(connect(server, channels_url(server)), PROCESS_IDS)
    getattr(server.process, end)()
    assert_ended(processes)
