import re

import pytest

from apps.jobs.models import Job
from tests.support.forms import Form
from tests.support.questions import confirm

MARKUP = "<img src=x onerror=alert(1)>"
PARAMETERS = {
    "text": {"type": "string", "default": "usual"},
    "lines": {"type": "string", "default": ""},
    "n": {"type": "integer"},
    "mode": {"type": "choice", "choices": ["a", "b"], "default": "a"},
    "loud": {"type": "boolean", "default": False},
    "more": {"type": "list", "default": []},
    "word": {"type": "object", "default": None},
}
GIVEN = {"text": "", "lines": "a\nb\n", "loud": True, "more": ["a b", 1.5], "word": "5"}
OPTIONS = {
    "name": "nightly",
    "priority": -2,
    "tags": ["a, b", "c"],
    "requires": {"cpus": 2},
    "policy": {"retry.local": 2, "attempt.timeout": None, "retry.rules": [{"exit_codes": [3], "action": "fail"}]},
}


def buttons(page):
    return re.findall(r'<button id="([a-z0-9-]+)"', page.text)


def run_again(browser, job, **typed):
    return Form(browser, f"/apps/hello/submit/?from={job}").send(typed)


def test_the_latest_version_is_offered_first_once_the_app_has_changed(rig, api, sign_in):
    worker, browser, job = rig.join("w"), sign_in("operator"), rig.submit()
    child, waiting = api.submit(depends_on=[{"job": job}]), api.submit(not_before="2999-01-01")
    worker.fail(), rig.advance(1)
    assert buttons(browser.get(f"/jobs/{job}/")) == ["retry"]
    api.patch("apps/hello/", {"command": ["echo", MARKUP]})
    cause = api.all("failures/")[0]["id"]
    assert buttons(browser.get(f"/jobs/{job}/")) == ["retry-latest", "retry"]
    assert buttons(browser.get(f"/jobs/{waiting}/"))[0] == "use-latest"
    assert buttons(browser.get("/failures/")) == [f"retry-latest-{cause}", f"retry-{cause}"]
    assert {"bulk-retry-latest", "bulk-use-latest"} < set(buttons(browser.get("/jobs/")))
    assert [mark.summary for mark in browser.get("/").context["changes"] if mark.kind == "version"] == ["command"]
    for path in (f"/jobs/{job}/", "/apps/hello/versions/"):
        assert ("&lt;img src=x" in (page := browser.get(path).text), "<img src=x" in page) == (True, False)
    assert (
        "Retried 1 dependant."
        in browser.post(f"/jobs/{job}/retry/", {"latest": "", "dependants": "on"}, follow=True).text
    )
    browser.post("/jobs/actions/", {"action": "use-latest", "job": [waiting]})
    assert [api.job(each)["version"] for each in (job, child, waiting)] == [2, 2, 2]


def test_an_admin_restores_a_version_on_its_page(api, sign_in):
    api.patch("apps/hello/", {"command": ["true"]})
    assert buttons(sign_in("operator").get("/apps/hello/versions/")) == []
    assert sign_in("operator").post("/apps/hello/versions/1/restore/").status_code == 403
    assert "Restored version 1 as version 3." in confirm(sign_in("admin"), "/apps/hello/versions/1/restore/").text


@pytest.mark.parametrize(
    "shape",
    [
        {"params": GIVEN | {"n": 0}},
        {"params": {"n": 1}, "service": {"replicas": 2}},
        {
            "params": GIVEN,
            "array": {"items": [{"n": n} for n in range(3)], "max_running": 2, "tolerated_failures": "5%"},
        },
        {"group": {"items": [{"n": 1}, {"n": 2}]}, "driver": {"app": "hello", "params": {"n": 3}}},
        {"array": {"open": True}, "driver": {"app": "hello", "params": {"n": 3}}},
    ],
)
def test_run_again_submits_the_same_job(api, sign_in, shape):
    api.patch("apps/hello/", {"parameters": PARAMETERS})
    job = api.submit(**OPTIONS, **shape)
    answer = run_again(sign_in("submitter"), job)
    assert answer.status_code == 302, answer.context["form"].errors
    first, second = ({**api.job(each), "tasks": api.tasks(each)} for each in (job, Job.objects.latest("id").pk))
    assert {name for name in first if first[name] != second[name]} <= {"id", "owner", "created_at", "budgets"}


def test_run_again_leaves_out_the_tasks_that_a_driver_added(rig, api, sign_in):
    worker, job = rig.join("w"), rig.submit(array={"open": True}, driver={"app": "hello"})
    worker.add([{}, {}]), worker.finish(index=-1)
    run_again(sign_in("submitter"), job)
    assert api.all("jobs/")[0]["array"].items() >= {"size": 0, "open": True}.items()


def test_run_again_takes_edits_and_names_what_no_longer_fits(api, sign_in):
    api.patch("apps/hello/", {"parameters": PARAMETERS})
    job, browser = api.submit(params={"n": 1, "mode": "b", "text": "t"}), sign_in("submitter")
    api.patch("apps/hello/", {"parameters": {"n": PARAMETERS["n"], "mode": {"type": "choice", "choices": ["a", "c"]}}})
    form = run_again(browser, job).context["form"]
    assert (form["params.text"].value(), set(form.errors)) == ("t", {"params.mode", "params.text"})
    run_again(browser, job, **{"params.mode": "c", "params.n": "7", "params.text": ""})
    assert api.all("jobs/")[0]["params"] == {"n": 7, "mode": "c"}
