"""One request, however large or slow, costs no other."""

import gzip
import json
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults import causes
from tests.harness import ADMIN_KEY, SAFE, SPEC, Server, as_csv, eventually, ok, problem
from tests.traffic import give

SCORE = "/v1/models/retail/score"
BATCH = f"{SCORE}/batch"
ONE = json.dumps({"applications": [{"applicant": SAFE}]}).encode()
SWELLING = {
    "parquet rows": (lambda: causes.repeated_parquet(30_000_000), "ROWS"),
    "parquet texts": (lambda: causes.repeated_parquet(90_000, "x" * 100_000), "UNPACKED_BYTES"),
    "ods rows": (lambda: causes.repeated_ods(2_000_000_000), "ROWS"),
    "ods columns": (lambda: causes.repeated_ods(90_000, 16_000), "COLUMNS"),
    "ods texts": (lambda: causes.repeated_ods(90_000, 3, "x" * 100_000), "UNPACKED_BYTES"),
}


@pytest.fixture(scope="module")
def served(tmp_path_factory, model_file):
    with Server(tmp_path_factory.mktemp("requests") / "home") as server:
        give(server, "retail", model_file)
        with causes.memory_cap(server):
            yield server


@pytest.mark.parametrize("path", [BATCH, "/v1/models/other/train?wait=true"])
@pytest.mark.parametrize("kind", SWELLING)
def test_a_small_file_that_stands_for_gigabytes_is_refused(served, kind, path):
    make, setting = SWELLING[kind]
    content = make()
    assert len(content) < 200_000
    spec = {} if path == BATCH else {"spec": json.dumps(SPEC)}
    refusal = problem(served.post(path, files={"file": content}, data=spec), 413)
    assert f"_{setting})" in refusal["detail"]
    served.score("retail", SAFE)


def test_repeats_within_the_limits_are_read(served):
    for content in (causes.repeated_parquet(50), causes.repeated_ods(50, empty_rows=1_048_000)):
        results = ok(served.post(BATCH, files={"file": content}))["results"]
        assert ["pd" in result for result in results] == [True] * 50


def test_a_batch_over_the_row_limit_is_refused_before_its_end_is_read(served):
    rows = b",".join([json.dumps({"applicant": SAFE}).encode()] * 600_000)
    problem(
        served.post(BATCH, content=b'{"applications": [%b, broken' % rows), 413, "batch_too_large"
    )
    table = as_csv([SAFE] * 150_000) + b"1,2,3,4,5,6\n" + as_csv([SAFE] * 50)
    problem(served.post(BATCH, files={"file": table}), 413, "batch_too_large")


def test_json_that_swells_is_refused_before_it_is_built(served):
    body = b'{"applications": [[%b]]}' % b",".join([b"{}"] * 40_000_000)
    with causes.memory_cap(served) as seen:
        problem(served.post(BATCH, content=body), 413, "unpacks_too_large")
    assert max(seen) - seen[1] < 6 * len(body)  # copies of the body, where its objects take 20
    ok(served.post(BATCH, content=ONE))


def test_a_reader_that_outgrows_its_room_is_stopped(tmp_path, model_file):
    body = b'{"applications": [[%b]]}' % b",".join([b"0.5"] * 25_000_000)
    with Server(tmp_path / "home", max_batch_unpacked_bytes=1_000_000) as server:
        give(server, "retail", model_file)
        with causes.memory_cap(server):
            problem(server.post(BATCH, content=body), 413, "unpacks_too_large")
            assert not causes.readers(server)
            ok(server.post(BATCH, content=ONE))


def test_a_reader_that_crashes_costs_one_request(served):
    file = {"file": as_csv([SAFE])}
    ok(served.post(BATCH, files=file))
    (reader,) = causes.readers(served)
    reader.suspend()
    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(served.post, BATCH, files=file)
        eventually(lambda: causes.unread_bytes(reader))
        served.score("retail", SAFE)
        reader.kill()
    problem(sent.result(), 422, "unreadable_file")
    ok(served.post(BATCH, files=file))


def test_a_full_temporary_folder_is_named(served):
    upload = as_csv([SAFE]) + b" " * 40_000_000
    with causes.no_room(served, 30_000_000):
        refusal = problem(served.upload("other", upload, SPEC), 503, "storage_unavailable")
        served.score("retail", SAFE)
    assert "TMPDIR" in refusal["detail"]


@pytest.mark.parametrize(("coding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_packed_body_is_unpacked_up_to_the_limit(served, coding, pack):
    def send(content):
        return served.post(SCORE, content=content, headers={"Content-Encoding": coding})

    body = json.dumps({"applicant": SAFE}).encode()
    assert ok(send(pack(body)))["pd"] == served.score("retail", SAFE)["pd"]
    problem(send(pack(body + b" " * 50_000_000)), 413, "body_too_large")
    problem(send(pack(body)[:-9]), 400, "invalid_body")
    problem(send(body), 400, "invalid_body")


def test_a_body_that_never_comes_holds_nothing_and_times_out(home, model_file):
    with Server(home, body_timeout_seconds=3, max_batch_bytes=200_000) as server:
        give(server, "retail", model_file)
        with causes.unfinished_request(server, BATCH, 200_000) as caller:
            ok(server.post(BATCH, content=ONE))
            assert caller.recv(4096).startswith(b"HTTP/1.1 408")


def test_one_key_cannot_take_all_the_room_for_batches(home, model_file):
    with Server(home, max_batch_bytes=100_000) as server:
        give(server, "retail", model_file)
        with causes.unfinished_request(server, BATCH, 90_000, b" " * 80_000, ADMIN_KEY):
            eventually(lambda: server.post(BATCH, content=ONE).status_code == 503)
            ok(server.post(BATCH, content=ONE, headers=server.key("score")))
            server.score("retail", SAFE)
        eventually(lambda: server.post(BATCH, content=ONE).status_code == 200)


def test_a_request_that_outlasts_a_shutdown_is_told_to_retry(home, model_file):
    with Server(home, shutdown_grace_seconds=1) as server:
        give(server, "retail", model_file)
        with causes.unfinished_request(server, SCORE, 100) as caller:
            server.process.terminate()
            reply = b"".join(iter(lambda: caller.recv(65536), b""))
    assert reply.startswith(b"HTTP/1.1 503")
    assert b"retry-after: 1" in reply
    assert b"shutting_down" in reply
