import html
import re

import pytest

from apps.dashboard import log_panes
from apps.jobs.queries.output import sections
from apps.jobs.queries.output.lines import Bounds
from controlplane.core.outcomes import Outcome
from tests.support.output import Program


class Page:
    def __init__(self, client, path):
        response = client.get(path)
        assert response.status_code == 200
        self.client, self.path, self.html = client, path.partition("?")[0], response.text
        self.text = " ".join(html.unescape(re.sub("<[^>]*>", "", self.html)).split())
        rows = re.findall(r"<div[^>]* data-at=.*", self.html)
        self.lines = [html.unescape(re.sub("<[^>]*>", "", row)) for row in rows]

    def follow(self, name):
        link = re.search(rf'<a id="{name}"[^>]* href="([^"#]*)', self.html)
        return Page(self.client, self.path + html.unescape(link[1]))


@pytest.fixture
def start(rig, sign_in):
    def with_limit(limit=None, **options):
        worker = rig.join("w")
        job, client = rig.submit({"attempt.log_limit": limit}), sign_in("viewer")
        return Program(worker, **options), lambda query="": Page(client, f"/jobs/{job}/?{query}")

    return with_limit


def numbered(count):
    return "".join(f"line {number:04}\n" for number in range(1, count + 1))


def test_lines_are_whole_in_order_and_only_text(start):
    program, look = start()
    program.write("stdout", "half").write("stderr", "\x1b[31m<b>warned\x1b[0m\n").write("stdout", " a line\n1%\r2%")
    program.finish()
    assert look().lines == ["err 1 <b>warned", "out 1 half a line", "out 2 2%"]
    assert look().follow("stream-stderr").lines == look("find=<B>WARN").lines == ["err 1 <b>warned"]
    assert "<mark>&lt;b&gt;</mark>" in look("find=<b>").html
    assert "No line holds “31m”. Show all" in look("find=31m").text
    for odd in ("lines=after:x", "lines=before:" + "9" * 30 + ",1", "stream=x", "find=%00", "attempt=" + "9" * 18):
        assert look(odd).lines == look().lines
    assert look("lines=after:99,99").lines == []


def test_a_long_log_is_paged_and_a_match_leads_to_the_lines_around_it(start):
    program, look = start()
    program.write("stdout", numbered(1200)).finish()
    earlier = look().follow("earlier-both")
    assert (look().lines[0], earlier.lines[-1]) == ("out 701 line 0701", "out 700 line 0700")
    assert earlier.follow("start-both").follow("later-both").lines[0] == "out 501 line 0501"
    around = look("find=0100").follow("match-stdout-990")
    assert around.lines[:21:20] == ["out 80 line 0080", "out 100 line 0100"]
    assert 'data-at="990" aria-current' in around.html


def test_a_search_covers_both_sides_of_a_gap_and_says_what_it_left_out(start, monkeypatch):
    monkeypatch.setattr(log_panes, "_SEARCHED", Bounds(3, 300))
    program, look = start(200)
    program.write("stdout", numbered(1000)).finish()
    gap = "9.6 KiB of stdout (980 lines) was not kept."
    assert look("find=000").follow("start-both").lines[0] == "out 1 line 0001"
    assert look("find=0002").lines == ["out 2 line 0002", gap]
    assert look("find=0999").lines == [gap, "out 999 line 0999"]
    assert "in the part that was searched. 9.6 KiB was not kept, and cannot be searched." in look("find=0500").text
    assert "Not kept: 9.6 KiB from the middle of stdout." in look().text
    assert "before that part has not been searched" in look("find=line").text


@pytest.mark.parametrize("bound", ["bytes", "chunks"])
def test_a_search_that_stops_short_says_so_and_can_go_on(start, monkeypatch, bound):
    program, look = start()
    for text in ("needle\n", *["hay\n" * 10] * 5):
        program.write("stdout", text).flush()
    monkeypatch.setattr(log_panes, "_SEARCHED", Bounds(200, 150 if bound == "bytes" else 1000))
    monkeypatch.setattr(sections, "_MOST_CHUNKS", 3 if bound == "chunks" else 1000)
    first = look("find=needle")
    assert re.search("No line holds “needle” in the part .* before that part has not been searched", first.text)
    assert first.follow("earlier-both").lines == ["out 1 needle"]
    assert "hx-trigger" in first.html


def test_a_log_from_a_worker_of_0_1_0_claims_no_order_and_no_number_after_its_gap(start):
    program, look = start(40, is_old=True)
    program.write("stderr", "warned\n").write("stdout", numbered(100)).finish()
    head, tail = ["out 1 line 0001", "out 2 line 0002"], ["out line 0099", "out line 0100"]
    assert look().lines == [*head, "960 B of stdout was not kept.", *tail, "err 1 warned"]
    assert "did not record the order" in look().text
    assert "recorded no line numbers" in look().text


def test_a_piece_that_was_lost_is_not_blamed_on_the_limit(start, rig):
    program, look = start()
    program.write("stdout", "a\nb\n").buffers["stdout"].take()
    program.write("stdout", "c\n").finish()
    assert "will be searched once all of it has arrived" in look("find=a").text
    rig.advance(31)
    assert look().lines == ["4 B of stdout never arrived from w.", "out 3 c"]
    assert "hx-trigger" not in look().html


def test_failed_tasks_are_paged_with_their_own_parameters_and_errors(rig, api, sign_in, django_assert_max_num_queries):
    api.post("apps/", {"name": "each", "command": ["echo", "{{file}}"], "parameters": {"file": {"type": "string"}}})
    worker = rig.join("w", slots=30)
    array = {"items": [{"file": f"<{n}>.csv"} for n in range(24)], "tolerated_failures": 24}
    job = rig.submit({"retry.local": 0, "retry.reput": 0, "limits.process_failures": None}, app="each", array=array)
    worker.finish(job, index=0), rig.run()
    worker.throw("KeyError", job=job, index=1, message="'price'")
    for index in range(2, 24):
        worker.ship(worker.number(job, index), 0, error := f"row {index} is bad\n".encode(), "stderr")
        worker.send(worker.report(job, Outcome.EXIT, index, exit_code=3, stderr_size=len(error)))
    rig.advance(2)
    client = sign_in("viewer")
    with django_assert_max_num_queries(45):
        page = Page(client, f"/jobs/{job}/")
    assert "Failed tasks 23 of 24 Commonest causes 22 Exit 3, as in task 2: row 2 is bad" in page.text
    assert "1 file=\"<1>.csv\" raised KeyError on w 'price' Log" in page.text
    later = page.follow("failed-later").follow("failed-later")
    assert re.findall(r'id="failed-log-(\d+)', later.html) == ["21", "22", "23"]
    assert later.follow("failed-log-22").lines == ["err 1 row 22 is bad"]


def test_an_attempt_s_start_has_its_date_unless_that_is_today(rig, sign_in):
    worker = rig.join("w")
    path = f"/jobs/{rig.submit()}/"
    assert "not yet assigned now" in Page(sign_in("viewer"), path).text
    rig.advance(5), worker.ready()
    assert "1 00:00:05 UTC now" in Page(sign_in("viewer"), path).text
    worker.finish(), rig.jump(24 * 3600)
    assert "2030-01-01 00:00:05 UTC 24 h ago" in Page(sign_in("viewer"), path).text


def test_each_attempt_gives_its_own_error_line(rig, sign_in):
    worker = rig.join("w")
    job = rig.submit({"retry.local": 1, "backoff.base": 0})
    worker.fail_saying("no disk\n"), worker.fail_saying("no network\n")
    assert re.findall('class="said">(.*?)<', Page(sign_in("viewer"), f"/jobs/{job}/").html) == ["no network", "no disk"]


def test_a_failed_array_opens_at_a_failure_however_many_successes_followed_it(rig, sign_in):
    worker = rig.join("w", slots=20)
    job = rig.submit({"retry.local": 0, "retry.reput": 0}, array={"size": 15})
    worker.fail_saying("the first broke\n")
    while worker.holds:
        worker.finish()
    assert Page(sign_in("viewer"), f"/jobs/{job}/").lines == ["err 1 the first broke"]
