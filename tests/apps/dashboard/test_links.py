"""Links and filters keep their context, and a waiting job links to what holds it."""

import html
import re
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.questions import confirm, link, told
from tests.support.teams import browser_of, member

REPUT = {"retry.reput": 1, "retry.reput_queues": ["spare"], "backoff.base": 0}


@pytest.fixture
def browser(clock, sign_in):
    return sign_in("admin")


@pytest.fixture
def failed(rig, api):
    """One cause, and the job that it ended in each of three queues. Each has a worker of its name."""
    workers = {}
    for name in ("etl", "ml", "spare"):
        api.queue(name)
        workers[name] = rig.join(name, queues=(name,))
    jobs = {"spare": rig.submit(REPUT, queue="etl")}
    workers["etl"].fail_saying("broken"), workers["spare"].fail_saying("broken")
    for name in ("etl", "ml"):
        jobs[name] = rig.submit(queue=name)
        workers[name].fail_saying("broken")
    [cause] = api.all("failures/")
    return cause["id"], jobs


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


@pytest.mark.parametrize(
    ("path", "latest", "ended"),
    [
        ("/failures/", "ml", "spare etl ml"),
        ("/failures/?worker=etl", "etl", "etl"),  # the re-put job failed there too, but not for good
        ("/failures/?queue=spare", "spare", "spare"),
        ("/failures/?queue=etl&window=1h", "etl", "spare etl"),
        ("/queues/spare/", "spare", "spare"),
    ],
)
def test_a_cause_s_links_and_its_retry_keep_to_the_page_s_filters(api, browser, failed, path, latest, ended):
    (cause, jobs), page = failed, browser.get(path)
    expected = [jobs[name] for name in ended.split()]
    assert browser.get(link(page, f"sample-{cause}"))["Location"].startswith(f"/jobs/{jobs[latest]}/?task=0&attempt=")
    listed = browser.get(link(page, f"jobs-{cause}"), follow=True).context["rows"]
    assert sorted(job.pk for job, _ in listed) == expected
    assert query_of(link(page, f"retries-{cause}")).items() >= query_of(path).items()
    confirm(browser, link(page, f"jobs-{cause}").replace("/jobs/", "/retry/"))
    assert [job for job in jobs.values() if api.state(job) == "pending"] == expected


def test_the_latest_log_is_one_that_retention_has_left_and_that_one_may_see(rig, api, browser, failed):
    cause, jobs = failed
    member(api, "ana", etl="viewer")
    assert f"/jobs/{jobs['etl']}/" in browser_of("ana").get(f"/failures/{cause}/latest/")["Location"]
    api.set_policy("queue:ml", {"history.retention": "1m"})
    rig.advance(130)
    assert "history.retention" in browser.get(f"/jobs/{jobs['ml']}/").text
    assert f"/jobs/{jobs['etl']}/" in browser.get(f"/failures/{cause}/latest/")["Location"]
    assert "Retention has deleted" in told(browser.get(f"/failures/{cause}/latest/?queue=ml", follow=True))


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("/jobs/", "q=hello&state=failed&worker=etl&queue=etl"),
        ("/failures/", "window=6h&queue=etl&app=hello&version=1&worker=etl"),
        ("/retries/", "window=6h&queue=etl&app=hello&version=1&worker=etl&cause={cause}"),
        ("/usage/", "window=3d&queue=etl&app=hello&user=admin"),
        ("/audit/", "user=admin&action=make&target=etl&queue=etl"),
    ],
)
def test_a_form_sends_every_filter_again_and_a_link_changes_at_most_one(rig, browser, failed, path, query):
    rig.advance(5)
    given = dict(parse_qsl(query.format(cause=failed[0])))
    main = browser.get(path, given).text.partition("<main")[2]
    form = main.partition("<form")[2].partition("</form>")[0]
    sent = dict(re.findall(r'<input[^>]*? name="(\w+)" value="([^"]+)"', form))
    sent |= dict(re.findall(r'<select name="(\w+)".*?value="([^"]*)" selected', form, re.DOTALL))
    assert sent == given
    own = re.findall(rf'<a (?!id="version-)[^>]*?href="((?:{path})?\?[^"]*)"', main)
    assert own
    for url in own:
        assert len(given.items() - query_of(html.unescape(url)).items()) <= 1, url


def test_causes_and_retries_share_their_filters(browser):
    assert 'href="/retries/?window=1h&amp;app=hello"' in browser.get("/failures/?window=1h&app=hello&queue=").text


@pytest.mark.parametrize(
    ("path", "meant"),
    [
        *(
            (f"/{page}/?queue=etll&app=hello", "queue=etl&app=hello")
            for page in ("jobs", "failures", "retries", "usage")
        ),
        *((f"/{page}/?app=helo", "app=hello") for page in ("jobs", "failures", "retries", "usage")),
        *((f"/{page}/?worker=spar", "worker=spare") for page in ("jobs", "failures", "retries")),
        ("/jobs/?q=hello+queue:ml,etll&state=failed", "q=hello+queue:ml,etl&state=failed"),
        ("/jobs/?q=owner:admni", "q=owner:admin"),
        ("/audit/?queue=etll", "queue=etl"),
    ],
)
def test_a_mistyped_name_is_pointed_out_with_a_link_to_the_nearest(rig, api, browser, path, meant):
    api.queue("etl"), api.queue("ml"), rig.join("spare")
    page = browser.get(path)
    assert query_of(link(page, "meant-1")) == dict(parse_qsl(meant))
    assert not re.search("has (failed|run) in this time", page.text)
    assert "There is no" not in browser.get(link(page, "meant-1")).text


def test_each_waiting_reason_links_to_what_would_let_the_job_run(rig, api, browser):
    def submit(queue, policy=None, **fields):
        return rig.submit(policy, queue=queue, **fields)

    for name in ("shut.below", "narrow.below", "slow", "free", "full", "alone"):
        api.queue(name)
    api.patch("queues/shut/", {"state": "paused"}), api.patch("queues/narrow/", {"max_running": 1})
    api.patch("queues/slow/", {"rate_limit": "1/h"})
    api.post("apps/", {"name": "rare", "command": ["true"], "rate_limit": "1/h"})
    worker = rig.join("w", slots=9, queues=("shut", "narrow", "slow", "free"))
    rig.join("one", queues=("full",))
    holder = submit("free", concurrency={"key": "k"})
    submit("narrow"), submit("slow"), submit("full"), submit("free", app="rare")
    waiting = submit("free", {"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"})
    worker.fail(waiting)
    later = submit("free", not_before="2999-01-01")
    expected = {
        submit("shut.below"): "/queues/#pause-shut",
        submit("narrow.below"): "/queues/narrow/edit/",
        submit("slow"): "/queues/slow/edit/",
        submit("free", app="rare"): "/apps/rare/edit/",
        submit("full"): "/workers/",
        submit("alone"): "/workers/",
        submit("free", requires={"gpus": 1}): "/workers/",
        submit("free", depends_on=[{"job": holder}]): f"/jobs/{holder}/",
        submit("free", concurrency={"key": "k"}): "/jobs/?key=k&state=pending%2Cbackoff%2Crunning",
        waiting: f"/policies/job:{waiting}/",
        later: f"/jobs/{later}/#run-now",
    }
    listed = browser.get("/jobs/")
    assert {job: link(listed, f"remedy-{job}-1") for job in expected} == expected
    assert link(browser.get(f"/jobs/{waiting}/"), f"remedy-{waiting}-1") == expected[waiting]
    member(api, "ana", shut__below="viewer", narrow="viewer", slow="operator", free="submitter")
    ana = browser_of("ana")
    offered = set(re.findall('id="remedy-[^"]*" href="([^"]*)"', ana.get("/jobs/").text))
    assert {ana.get(html.unescape(url)).status_code for url in offered} == {200}
