import csv
import io
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.core.failures.terminal import readable
from controlplane.core.outcomes import Outcome

MARKUP = "<img src=x onerror=alert(1)>"


def test_users_text_stays_text(rig, api, sign_in):
    api.post("apps/", {"name": "p", "command": ["p", "{{x}}"], "parameters": {"x": {"type": "string"}}})
    api.set_policy("global", {"retry.lost": 1}, comment=MARKUP)
    worker = rig.join("w", labels={"a": MARKUP})
    job = rig.submit(app="p", name=MARKUP, tags=[MARKUP], params={"x": MARKUP}, requires={"labels": {"a": MARKUP}})
    worker.ship(1, 0, MARKUP.encode())
    worker.finish(outcome=Outcome.LAUNCH_ERROR, detail=MARKUP, result=f'"{MARKUP}"', stdout_size=len(MARKUP))
    browser = sign_in("operator")
    for path in (
        "/",
        "/audit/",
        "/retries/",
        "/jobs/",
        f"/jobs/{job}/",
        "/policies/global/",
        "/failures/",
        f"/retries/?app={MARKUP}",
        "/workers/",
        f"/jobs/?q={MARKUP}&tag={MARKUP}",
        f"/policies/{MARKUP}/",
    ):
        page = browser.get(path).text
        assert "&lt;img src=x" in page, path
        assert "<img src=x" not in page, path


@pytest.mark.parametrize(
    ("search", "found"),
    [("NIGHT", ["nightly load"]), ('"y l" queue:etl', ["nightly load"]), ("tag:x", ["other"]), ("%", []), ("\x00", [])],
)
def test_search_takes_words_and_qualifiers(api, sign_in, search, found):
    api.queue("etl.a")
    api.submit(name="nightly load", queue="etl.a"), api.submit(name="other", tags=["x"])
    assert [job.name for job, _ in sign_in("viewer").get("/jobs/", {"q": search}).context["rows"]] == found


def test_a_mistyped_qualifier_is_explained(sign_in):
    assert '?q=queue%3Aetl">queue:etl</a>?' in sign_in("viewer").get("/jobs/?q=qeue:etl").text


def test_the_list_pages_back_through_older_jobs(api, sign_in):
    ids = api.submit_many(52)
    browser = sign_in("viewer")
    older = browser.get("/jobs/").context["older"]
    assert [job.pk for job, _ in browser.get(f"/jobs/?before={older}").context["rows"]] == ids[1::-1]


@pytest.mark.parametrize(("role", "offered"), [("submitter", []), ("operator", ["run-now", "cancel"])])
def test_only_the_controls_that_a_role_may_use_are_offered(api, sign_in, role, offered):
    job = api.submit(not_before="2999-01-01")
    browser = sign_in(role)
    assert [action for action, _ in browser.get(f"/jobs/{job}/").context["actions"]] == offered
    assert browser.post(f"/jobs/{job}/cancel/").status_code == (302 if offered else 403)
    assert (">Save<" in browser.get("/policies/global/").text) == bool(offered)


def test_the_timeline_shows_runs_and_waits_by_worker(rig, sign_in):
    first, second = rig.join("a"), rig.join("b")
    job = rig.submit({"retry.reput": 2, "backoff.curve": "fixed", "backoff.base": 3, "backoff.jitter": "none"})
    rig.advance(2), first.finish(outcome=Outcome.EXIT, exit_code=1, duration=2)
    rig.advance(3), rig.advance(2), second.finish(outcome=Outcome.EXIT, exit_code=1, duration=2)
    timeline = sign_in("viewer").get(f"/jobs/{job}/").context["timeline"]
    drawn = {
        lane: [(bar.kind, bar.left, bar.width) for bar in bars if bar.width > 1]
        for lane, bars in timeline.lanes.items()
    }
    assert drawn == {
        "a": [("failed", 0, 20)],
        "b": [("backoff", 20, 30), ("failed", 50, 20)],
        "(next)": [("backoff", 70, 30)],
    }
    assert timeline.now == 70


def test_colours_and_progress_bars_read_cleanly():
    assert readable(b"\x1b[1;31mred\x1b[0m\r\n 10%\r 99%\r100%\n\xff\x00end\n") == "red\n100%\n\ufffdend"


@pytest.mark.parametrize("path", ["/", "/admin/", "/api/docs/"])
def test_scripts_come_only_from_this_host(sign_in, path):
    policy = sign_in("admin").get(path)["Content-Security-Policy"]
    assert "default-src 'self'" in policy
    assert "script-src" not in policy


@pytest.mark.parametrize("name", ["=1+1", " @SUM(A1)", "\t-2", "a;+cmd", "a\n=b"])
def test_no_cell_of_the_retry_export_is_a_formula(rig, sign_in, name):
    worker = rig.join("w")
    rig.submit({"retry.local": 1}, name=name)
    worker.fail_saying("=HYPERLINK(x)")
    text = sign_in("viewer").get("/retries.csv").getvalue().decode("utf-8-sig")
    [row] = csv.DictReader(io.StringIO(text, newline=""))
    assert (row["name"].replace("'", ""), row["cause"], row["action"]) == (name, "'=HYPERLINK(x)", "retry_local")
    assert [part for part in re.split("[,;\t\n]", text) if part.strip('" ').startswith(tuple("=+-@"))] == []


def test_only_the_chosen_task_s_result_is_read_and_only_its_start_is_shown(rig, sign_in):
    worker, job, browser = rig.join("w"), rig.submit(array={"size": 3}), sign_in("viewer")
    for letter in "ab":
        worker.finish(result=f'"{letter * 500_000}"')
    with CaptureQueriesContext(connection) as queries:
        assert [browser.get(path).status_code for path in ("/jobs/", f"/jobs/{job}/")] == [200, 200]
    assert not [query for query in queries if '"jobs_task"."result",' in query["sql"]]
    shown = browser.get(f"/jobs/{job}/?task=1").content
    assert (b"b" * 9000 in shown, len(shown) < 50_000) == (True, True)
    assert browser.get(f"/jobs/{job}/result.json?task=1").json() == "b" * 500_000
    assert browser.get(f"/jobs/{job}/result.json?task=7").status_code == 404
