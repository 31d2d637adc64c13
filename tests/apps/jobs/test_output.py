import base64
import random

import pytest

from apps.jobs.models import Attempt
from apps.jobs.queries import logs
from apps.jobs.queries.output import parts, sections
from apps.jobs.queries.output.lines import Bounds, Line, Reader
from controlplane.wire.log_limit import gap_note
from controlplane.wire.messages import STREAMS
from tests.support.output import Program


@pytest.fixture
def start(rig):
    def with_limit(limit=None, **options):
        worker = rig.join("w")
        rig.submit({"attempt.log_limit": limit})
        return Program(worker, **options)

    return with_limit


@pytest.fixture
def read(api):
    return lambda query="": api.get(f"attempts/{Attempt.objects.get().pk}/output/?{query}")


def said(page):
    return [(part["stream"], part["line"], part["text"] or part["dropped"]) for part in page["parts"]]


def test_both_streams_are_followed_in_order_and_each_can_be_read_alone(start, read):
    program = start().write("stderr", "a\n").write("stdout", "b\nc\n").write("stderr", "d\n")
    program.flush()
    first = read()
    assert said(first) == [("stderr", 1, "a\n"), ("stdout", 1, "b\nc\n"), ("stderr", 2, "d\n")]
    assert (first["complete"], first["ordered"], first["sizes"]) == (False, True, {"stdout": 4, "stderr": 4})
    program.write("stdout", b"\xff").finish()
    last = read(f"after={first['next']}")
    assert (said(last), last["parts"][0]["base64"], last["complete"]) == ([("stdout", 3, "\ufffd")], "/w==", True)
    assert said(read("stream=stderr")) == [("stderr", 1, "a\n"), ("stderr", 2, "d\n")]
    assert said(read("tail=3")) == [("stderr", 1, "\n"), ("stdout", 2, "c\n"), ("stderr", 2, "d\n"), *said(last)]


def test_a_part_waits_for_what_came_before_it_until_that_cannot_be_expected(start, read, rig):
    program = start().write("stderr", "a\n").write("stdout", "b\n").write("stderr", "c\n")
    program.flush("stderr")
    assert said(read()) == [("stderr", 1, "a\n")]
    program.finish("stderr")
    assert (said(read()), read()["has_more"], read()["complete"]) == ([("stderr", 1, "a\n")], False, False)
    rig.advance(31)
    assert sorted(said(read()), key=str) == [("stderr", 1, "a\n"), ("stderr", 2, "c\n"), ("stdout", None, 2)]
    assert read()["complete"]


def test_a_worker_of_0_1_0_gives_no_order_and_no_line_after_a_gap(start, read):
    start(8, is_old=True).write("stderr", "first\n").write("stdout", "1\n2\n3\n4\n5\n6\n").finish()
    out = [("stdout", 1, "1\n2\n"), ("stdout", None, 4), ("stdout", None, "5\n6\n")]
    assert (said(read()), read()["ordered"], read()["complete"]) == ([*out, ("stderr", 1, "first\n")], False, True)


def test_a_bad_query_is_named(start, api):
    start()
    path = f"attempts/{Attempt.objects.get().pk}/output/"
    assert set(api.faults("GET", f"{path}?stream=both&after=3&tail=-1")) == {"stream", "after", "tail"}
    assert set(api.faults("GET", f"{path}?after=0,0&tail=1")) == {"tail"}


def write_at_random(program, seed):
    """Returns each line, in the order of writing, with its stream and its number there."""
    draw, lines, counts = random.Random(seed), [], dict.fromkeys(STREAMS, 0)
    for _ in range(150):
        counts[stream := draw.choices(STREAMS, [3, 1])[0]] += 1
        lines.append((stream, counts[stream], f"{stream} {counts[stream]} {'é' * draw.randrange(9)}".strip()))
        program.write(stream, f"{lines[-1][2]}\n")
        if draw.random() < 0.04:
            program.flush()
    program.finish()
    return lines


@pytest.mark.parametrize(("seed", "limit"), [(0, None), (1, 0), (2, 301), (3, 900)])
def test_small_pages_give_each_stream_s_bytes_and_never_go_back(start, read, api, monkeypatch, seed, limit):
    write_at_random(start(limit), seed)
    whole = read()["parts"]
    monkeypatch.setattr(parts, "_PAGE_BYTES", 100), monkeypatch.setattr(parts, "_PAGE_PARTS", 7)
    pages = [read()]
    while pages[-1]["has_more"]:
        pages.append(read(f"after={pages[-1]['next']}"))
    assert pages[-1]["complete"]

    def each_byte(listed):
        for part in listed:
            data = base64.b64decode(part["base64"]) if part["base64"] else part["text"].encode()
            yield from ((part["stream"], byte) for byte in (gap_note(part["dropped"]) if part["dropped"] else data))

    found = list(each_byte(part for page in pages for part in page["parts"]))
    assert found == list(each_byte(whole))
    for stream in STREAMS:
        raw = api.send("GET", f"attempts/{Attempt.objects.get().pk}/log/?stream={stream}").getvalue()
        assert bytes(byte for name, byte in found if name == stream) == raw


@pytest.mark.parametrize(("seed", "limit", "sought"), [(0, None, ""), (1, 900, ""), (2, None, "ÉÉÉ"), (3, 500, "1")])
def test_windows_cover_every_line_once_in_order_in_both_directions(start, rig, monkeypatch, seed, limit, sought):
    written = write_at_random(start(limit), seed)
    attempt = Attempt.objects.get()
    sizes = logs.sizes_of(attempt)
    reader = Reader(attempt, STREAMS, sizes, rig.now, sought)
    whole = reader.after(sections.START, Bounds(1000, 10**6)).rows
    lines = [(row.stream, row.number, row.text) for row in whole if isinstance(row, Line)]
    by_number = {line[:2]: line[2] for line in written}
    assert all(text.strip("\ufffd") in by_number[stream, number] for stream, number, text in lines)
    intact = [line for line in lines if line in written]
    assert intact == [line for line in written if line in intact]
    assert limit or lines == [line for line in written if sought.lower() in line[2]]

    for bounds in (Bounds(9, 10**6), Bounds(1000, 150)):
        forward, backward, after, before = [], [], sections.START, sizes
        while after != sizes:
            forward, after = forward + (window := reader.after(after, bounds)).rows, window.stop
        while before != sections.START:
            backward, before = (window := reader.before(before, bounds)).rows + backward, window.start
        for found in (forward, backward):
            assert [row for row in found if isinstance(row, Line)] == [row for row in whole if isinstance(row, Line)]
            assert len(found) == len(whole)
