"""`lendkern serve` with one or several processes: how it starts, stops and dies."""

import json
import signal
import socket

import psutil
import pytest

from tests.engines import is_alive, listens
from tests.harness import ADMIN_KEY, RISKY, Server, eventually
from tests.traffic import Traffic, cli, give, submit_long

pytestmark = pytest.mark.slow


def holders(server, client=None):
    """The server's processes that hold a connection from this client, or from any."""

    def has_client(process):
        peers = [s.raddr for s in process.net_connections("tcp") if s.raddr]
        return client in peers if client else bool(peers)

    parent = psutil.Process(server.process.pid)
    return list(filter(has_client, [parent, *parent.children()]))


def test_a_killed_process_of_several_is_replaced_and_loses_nothing(home, model_file):
    with Server(home, "--workers", 2) as server:
        give(server, "retail", model_file)
        parent = psutil.Process(server.process.pid)
        with Traffic([server], "retail") as traffic:
            traffic.flow()
            before = set(parent.children())
            eventually(lambda: holders(server))[0].kill()
            eventually(lambda: set(parent.children()) - before)
            traffic.flow()
        traffic.assert_recorded_once(server)


@pytest.mark.parametrize("workers", [1, 2])
def test_no_process_outlives_a_killed_server(home, workers):
    with Server(home, "--workers", workers) as server:
        submit_long(server, "retail")
        children = psutil.Process(server.process.pid).children(recursive=True)
        assert len(children) >= workers
        server.stop(signal.SIGKILL)
        eventually(lambda: not any(map(is_alive, children)))
        assert not listens(server.port)


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_a_request_in_flight(home, model_file, workers):
    body = json.dumps({"applicant": RISKY}).encode()
    head = (
        "POST /v1/models/retail/score HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\n"
        f"Authorization: Bearer {ADMIN_KEY}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n"
    )
    with Server(home, "--workers", workers) as server:
        give(server, "retail", model_file)
        with socket.create_connection(("127.0.0.1", server.port), timeout=120) as caller:
            caller.sendall(head.encode())
            assert b"100 Continue" in caller.recv(1000)
            (handler,) = holders(server, caller.getsockname())
            server.process.terminate()
            eventually(lambda: not any(s.status == "LISTEN" for s in handler.net_connections()))
            caller.sendall(body)
            reply = b"".join(iter(lambda: caller.recv(65536), b""))
        assert reply.startswith(b"HTTP/1.1 200")
        assert server.process.wait(120) == 0
        server.start()
        decision_id = json.loads(reply.partition(b"\r\n\r\n")[2])["decision_id"]
        assert server.get(f"/v1/decisions/{decision_id}").status_code == 200


def test_a_taken_port_is_named_before_the_admin_key_is_spent(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, said = cli(home, "serve", "--port", taken.getsockname()[1], admin_key=None)
    assert status == 1
    assert "--port" in said
    assert "admin" not in cli(home, "keys", "list", admin_key=None)[1]
