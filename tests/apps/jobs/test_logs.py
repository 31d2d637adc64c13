import pytest
from drf_spectacular.generators import SchemaGenerator

from apps.jobs.models import Attempt, LogChunk
from controlplane.core.outcomes import Outcome


@pytest.fixture
def running(rig, api):
    """A worker that holds assignment 1 with a log limit of 20, and a reader of that log."""
    worker = rig.join("w")
    job = rig.submit({"attempt.log_limit": 20})

    def read(query=""):
        rig.run()
        response = api.send("GET", f"attempts/{api.attempts(job)[0]['id']}/log/?{query}")
        return response.getvalue(), int(response["X-Log-Next-Offset"]), response["X-Log-Complete"] == "true"

    return worker, read


def test_a_log_is_followed_by_offset_and_keeps_any_bytes(running):
    worker, read = running
    worker.ship(1, 0, b"a\x00\xff")
    worker.ship(1, 0, b"err", "stderr")
    assert read() == (b"a\x00\xff", 3, False)
    worker.ship(1, 3, b"bc")
    worker.finish(stdout_size=5, stderr_size=3)
    assert read("offset=3") == (b"bc", 5, True)
    assert read("tail=3") == (b"\xffbc", 5, True)
    assert read("stream=stderr") == (b"err", 3, True)
    assert read("offset=99") == (b"", 5, True)


def test_a_generated_client_is_told_to_read_a_log_as_bytes_and_may_ask_for_them(running, api):
    running[0].ship(1, 0, b"\xff")
    running[1]()
    declared = SchemaGenerator().get_schema(public=True)["paths"]["/api/v1/attempts/{id}/log/"]["get"]["responses"]
    first, path = next(iter(declared["200"]["content"])), f"attempts/{Attempt.objects.get().pk}/log/"
    response = api.send("GET", path, Accept=first)
    assert (response["Content-Type"], response.getvalue()) == ("application/octet-stream", b"\xff")
    assert set(declared["200"]["headers"]) == {name for name in response.headers if name.startswith("X-Log")}
    assert api.send("GET", path, Accept="*/*")["Content-Type"] == "text/plain; charset=utf-8"


def test_chunks_may_come_twice_and_out_of_order(running):
    worker, read = running
    worker.ship(1, 2, b"cd")
    worker.finish(stdout_size=4)
    assert read() == (b"", 0, False)
    worker.ship(1, 0, b"ab")
    worker.ship(1, 2, b"cd")
    assert read() == (b"abcd", 4, True)


def test_past_the_limit_the_head_and_tail_stay_and_the_gap_is_marked(running):
    worker, read = running
    whole = bytes(range(48, 123))
    for offset in range(0, len(whole), 5):
        worker.ship(1, offset, whole[offset : offset + 5])
    worker.finish(stdout_size=len(whole))
    assert read() == (whole[:10] + b"\n[... 55 bytes not kept ...]\n" + whole[-10:], 75, True)
    assert sum(len(chunk.data) for chunk in LogChunk.objects.all()) == 20


def test_a_piece_that_never_arrives_is_marked_once_it_cannot_be_expected(running, rig):
    worker, read = running
    worker.ship(1, 0, b"ab")
    worker.finish(stdout_size=6)
    rig.advance(31)
    assert read() == (b"ab\n[... 4 bytes not kept ...]\n", 6, True)


def test_a_bad_query_is_named(running, api):
    assert set(api.faults("GET", "attempts/1/log/?stream=out&offset=-1&tial=3")) == {"stream", "offset", "tial"}


def test_a_piece_is_waited_for_as_long_as_its_worker_has_output_to_send(running, rig, api, sign_in):
    worker, read = running
    worker.ship(1, 4, b"ef")
    worker.finish(stdout_size=6)
    for _ in range(10):
        rig.clock.shift(10), worker.beat(log_backlog=10 * 2**20), rig.run()
    assert (read(), api.get("workers/w/")["log_backlog"]) == ((b"", 0, False), 10 * 2**20)
    assert "still on its way from w" in sign_in("viewer").get(f"/jobs/{Attempt.objects.get().job_id}/").text
    assert "10 MiB of output to send" in sign_in("viewer").get("/workers/").text
    worker.ship(1, 0, b"abcd")
    assert read() == (b"abcdef", 6, True)


def test_a_late_chunk_from_between_the_head_and_the_tail_is_not_kept(running):
    worker, read = running
    worker.finish(stdout_size=100)
    worker.ship(1, 20, b"late")
    read()
    assert not LogChunk.objects.exists()


def test_a_rule_waits_for_all_that_it_would_read_and_not_only_for_the_last_chunk(rig, api):
    worker = rig.join("w")
    job = rig.submit({"retry.rules": [{"output": "busy", "action": "retry_free"}]})
    worker.ship(1, 4, b"\n")
    worker.send(report := worker.report(job, Outcome.EXIT, exit_code=1, stdout_size=5)), rig.run()
    assert api.state(job) == "running"
    worker.ship(1, 0, b"busy"), worker.send(report), rig.run()
    assert api.state(job) == "backoff"
