"""Results that are missing, or not of the shape that a later step expects."""

from controlplane.wire.messages import RESULT_IGNORED
from tests.support.runs import step


def test_a_result_that_was_ignored_is_not_passed_on_as_null(runs):
    uses = {"x": "{{steps.one.result}}"}, {"x": "{{steps.many.results}}"}
    runs.start([step("one"), step("many", each=[1, 2]), step("a", params=uses[0]), step("b", params=uses[1])])
    ignored = f"{RESULT_IGNORED}it is larger than 1 MiB."
    runs.worker.finish(runs.step("one")["job"], detail=ignored)
    runs.finish("many", 5, 0)
    runs.worker.finish(runs.step("many")["job"], index=1, detail=ignored)
    assert "The result of step one was ignored: it is larger than 1 MiB." in runs.step("a")["reason"]["message"]
    assert "The result of task 1 of step many was ignored: it is larger" in runs.step("b")["reason"]["message"]


def test_an_array_that_has_succeeded_does_not_pass_for_one_task_after_an_edit(runs):
    runs.start([step("a", each=[1, 2]), step("b", "a")])
    runs.finish("a", 1)
    runs.finish("a", 2)
    runs.fail("b")
    runs.api.patch("workflows/flow/", {"steps": [step("a"), step("b", params={"x": "{{steps.a.result}}"})]})
    runs.act("retry", latest=True)
    assert "In this run, step a has a result for each task" in runs.step("b")["reason"]["message"]


def test_nulls_and_large_numbers_pass_unchanged(runs):
    value = [None, 2**70, -0.5, False, "", {"": None}]
    runs.start(
        [
            step("a"),
            step("b", each="{{steps.a.result}}", params={"x": "{{ item }}"}),
            step("c", params={"x": "{{steps.a.result.0}}", "y": "{{steps.a.result[1]}}!"}),
        ]
    )
    runs.finish("a", value)
    assert [task["params"]["x"] for task in runs.api.tasks(runs.step("b")["job"])] == value
    assert runs.job("c")["params"] == {"x": None, "y": f"{2**70}!"}


def test_text_that_cannot_be_stored_is_refused_at_its_field(runs):
    body = {"name": "flow", "steps": [step("a", params={"x": "\ud83d"})]}
    assert "steps.0.params.x" in runs.api.faults("POST", "workflows/", body)
