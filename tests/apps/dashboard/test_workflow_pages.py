import html
import itertools
import random

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.dashboard.workflows.graph import Box, graph_of
from apps.dashboard.workflows.layout import lay_out
from tests.support.forms import Form
from tests.support.questions import confirm
from tests.support.runs import NIGHTLY, Runs, step

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def runs(rig):
    return Runs(rig)


def text_of(answer):
    return " ".join(html.unescape(answer.text).split())


def test_a_run_s_page_shows_states_progress_results_and_the_failure(runs, sign_in):
    browser, path = sign_in("operator"), f"/runs/{runs.start(NIGHTLY, day=MARKUP)}/"
    runs.finish("extract", {"files": ["é😀\\u00e9", MARKUP], "padding": "x" * 500_000})
    runs.finish("clean", 7, index=0)
    shown = browser.get(path)
    boxes = [(box.state, box.percent) for box, _ in shown.context["graph"].drawing.boxes]
    assert boxes == [("succeeded", None), ("running", 50), ("pending", None), ("pending", None)]
    assert '{"files": ["é😀\\\\u00e9", "<img' in text_of(shown)
    assert ("<img src=x" in shown.text, len(shown.text) < 30_000) == (False, True)

    runs.finish("clean", 8, index=1), runs.fail("load"), runs.finish("alert")
    shown, job = browser.get(path), runs.step("load")["job"]
    assert [row.result for row in shown.context["rows"]][1:3] == ["[7, 8]", ""]
    assert "Step load failed." in shown.text
    assert f'id="failed-job" href="/jobs/{job}/"' in shown.text
    assert [row.status.step.name for row in browser.get(f"{path}?state=failed").context["rows"]] == ["load"]
    assert f'href="{path}?step=load"' in browser.get(f"/jobs/{job}/").text
    assert len(browser.get(f"/jobs/?q=run:{runs.id}").context["rows"]) == 4


def test_the_latest_version_is_offered_only_when_it_would_change_the_retry(runs, api, sign_in):
    browser, path = sign_in("operator"), f"/runs/{runs.start([step('a'), step('b', 'a')])}/"
    runs.finish("a"), runs.fail("b")
    api.patch("workflows/flow/", {"description": "x", "steps": [step("a", priority=1), step("b", "a")]})
    assert "retry-latest" not in browser.get(path).text
    api.patch("workflows/flow/", {"steps": [step("a"), step("b", "a", params={"fixed": 1}), step("c")]})
    api.patch("apps/any/", {"function": "tasks:fixed"})
    shown = browser.get(path)
    assert shown.context["changes"] == (["any"], ["b", "c"])
    assert shown.text.index('id="retry-latest"') < shown.text.index('id="retry"')
    browser.post(f"{path}retry/", {"latest": ""}), runs.rig.run()
    assert (runs.job("b")["params"], runs.states["a"]) == ({"fixed": 1}, "succeeded")
    assert "none can be retried" in browser.post(f"{path}retry/", follow=True).text
    assert "Cancelled by operator-person." in browser.post(f"{path}cancel/", follow=True).text
    assert "<button id=" not in sign_in("submitter").get(path).text


def test_the_grid_is_paged_and_filtered_and_outlives_its_workflow(runs, api, sign_in):
    browser, first = sign_in("viewer"), runs.start([step("old"), step("kept", "old")])
    runs.fail("old")
    api.patch("workflows/flow/", {"steps": [step("new"), step("kept", "new")]})
    later = [api.post("workflows/flow/runs/")["id"] for _ in range(25)]
    [(_, recent, _, _)] = browser.get("/workflows/?q=FL").context["rows"]
    assert [run.pk for run in recent] == later[:-11:-1]
    assert browser.get("/workflows/flow/", follow=True).context["older"] == later[0]
    rows = [("new", [(first, None)]), ("kept", [(first, "skipped")]), ("old", [(first, "failed")])]
    assert browser.get(f"/workflows/flow/runs/?before={later[0]}").context["grid"].rows == rows
    api.send("DELETE", "workflows/flow/")
    assert browser.get("/workflows/flow/runs/?state=failed&q=OL").context["grid"].rows == rows[2:]
    assert browser.get(f"/runs/{first}/").status_code == 200
    assert "No workflows yet" in browser.get("/workflows/").text
    for path in ("/workflows/none/runs/", "/workflows/%00/runs/", "/runs/999/"):
        assert browser.get(path).status_code == 404


def test_a_large_run_takes_no_more_queries_and_a_refresh_lays_nothing_out(runs, sign_in):
    browser, counts = sign_in("viewer"), []
    for size in (2, 999):
        runs.start([step("root"), *(step(f"s{n}", "root") for n in range(size))], name=f"fan{size}")
        runs.fail("root")
        with CaptureQueriesContext(connection) as queries:
            shown = [browser.get(path) for path in (f"/runs/{runs.id}/", f"/workflows/fan{size}/runs/", "/workflows/")]
        counts.append(len(queries))
    assert counts[0] == counts[1]
    graph, laid_out = shown[0].context["graph"], lay_out.cache_info().misses
    assert (list(map(len, graph.stages)), graph.centre.name, graph.left_out) == ([1, 999], "root", 993)
    assert browser.get(f"/runs/{runs.id}/?from=950").context["rows"][-1].status.step.name == "s998"
    assert lay_out.cache_info().misses == laid_out
    assert browser.get(f"/runs/{runs.id}/?step=s500").context["graph"].centre.name == "s500"


@pytest.mark.parametrize("seed", range(20))
def test_boxes_are_inside_the_drawing_apart_and_right_of_those_that_they_follow(seed):
    draw, boxes = random.Random(seed), []
    for position in range(draw.randint(1, 70)):
        parents = draw.sample(boxes, min(position, draw.randint(0, 1 + seed % 5)))
        after = {box.name: draw.choice(["success", "success", "failure", "any"]) for box in parents}
        boxes.append(Box(f"s{position}", after, ""))
    drawing = graph_of(boxes, boxes[-1].name).drawing
    corners, width, height = {box.name: at for box, at in drawing.boxes}, drawing.box_width, drawing.box_height
    for box, (x, y) in drawing.boxes:
        assert 0 <= x <= drawing.layout.width - width
        assert 0 <= y <= drawing.layout.height - height
        assert all(corners[name][0] + width < x for name in box.after if name in corners)
    for one, other in itertools.combinations(corners.values(), 2):
        assert abs(one[0] - other[0]) >= width or abs(one[1] - other[1]) >= height


@pytest.mark.parametrize(
    ("typed", "line", "words"),
    [
        ("name: w\nsteps:\n- {name: a, app: hello}\n- name: b\n  app: helo", 5, 'Did you mean "hello"?'),
        ("workflows:\n- name: w\n  steps:\n  - {name: a, app: hello, after: [a]}", 4, "cannot follow itself"),
        ("name: w\nsteps:\n\t- a", 3, "Indent with spaces"),
        ("name: taken\nsteps: [{name: a, app: hello}]", 1, "exists already. Choose another"),
        ("workflows: [a, b]", 1, "Give one workflow here"),
        ("workflows: [a]", 1, "name and steps"),
        ("", None, "name and steps"),
        (MARKUP, None, "name and steps"),
    ],
)
def test_a_refused_definition_is_kept_and_its_line_is_named(api, sign_in, typed, line, words):
    api.post("workflows/", {"name": "taken", "steps": [{"name": "a", "app": "hello"}]})
    shown = sign_in("operator").post("/workflows/new/", {"definition": typed})
    [fault] = shown.context["form"].faults
    assert (fault.line, words in fault.message) == (line, True), fault
    assert html.escape(typed) in shown.text


def test_saving_a_definition_as_it_is_shown_changes_nothing_and_overwrites_nobody(runs, api, sign_in):
    steps = [*NIGHTLY, step("odd", params={"a": "007", "b": 1.5, "c": True, "d": "true", "e": None, "f": "x\ny"})]
    runs.start(steps, day="monday")
    browser, path, before = sign_in("operator"), "/workflows/flow/edit/", api.get("workflows/flow/")
    form = Form(browser, path)
    form.saved()
    assert api.get("workflows/flow/") == before
    api.patch("workflows/flow/", {"description": "theirs"})
    form.saved()
    assert api.get("workflows/flow/")["description"] == "theirs"
    form = form.held({"definition": f"description: mine\n{form['definition']}"})
    form.saved({"overwrite": form.offered("overwrite")})
    assert api.get("workflows/flow/")["description"] == "mine"
    confirm(browser, "/workflows/flow/delete/")
    assert api.all("workflows/") == []


def test_the_start_form_checks_values_starts_once_and_repeats_a_run_exactly(api, sign_in):
    parameters = {"n": {"type": "integer", "max": 5}, "note": {"type": "string", "default": "none"}}
    api.post("workflows/", {"name": "w", "parameters": parameters, "steps": [{"name": "a", "app": "hello"}]})
    browser, path = sign_in("submitter"), "/workflows/w/start/"
    assert list(browser.post(path, {"key": "k", "params.n": "6"}).context["form"].errors) == ["params.n"]
    assert len({browser.post(path, {"key": "k", "params.n": "5"})["Location"] for _ in range(2)}) == 1
    for note in ("", "two\nlines"):
        again = f"{path}?like={api.post('workflows/w/runs/', {'params': {'n': 1, 'note': note}})['id']}"
        Form(browser, again).saved()
        newest = api.all("runs/")[0]
        assert (newest["owner"], newest["params"]) == ("submitter-person", {"n": 1, "note": note})
