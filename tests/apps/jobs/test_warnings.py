from controlplane.wire.messages import RESULT_IGNORED

IGNORED = {"detail": f"{RESULT_IGNORED}It holds NaN."}


def test_an_ignored_result_is_shown_on_the_job_and_its_task(rig, api, sign_in):
    worker = rig.join("w")
    job = rig.submit()
    worker.finish(**IGNORED)
    warning = "Its result file was ignored, so its result is null: It holds NaN."
    assert (api.state(job), api.job(job)["warnings"]) == ("succeeded", [warning])
    assert [(task["result"], task["result_error"]) for task in api.tasks(job)] == [(None, "It holds NaN.")]
    assert warning in sign_in("viewer").get(f"/jobs/{job}/").text


def test_an_array_counts_its_ignored_results(rig, api):
    worker = rig.join("w", slots=3)
    job = rig.submit(array={"size": 3})
    worker.finish(result="1"), worker.finish(**IGNORED)
    assert api.job(job)["warnings"] == ["The result file of task 1 was ignored, so its result is null: It holds NaN."]
    worker.finish(**IGNORED)
    assert api.job(job)["warnings"][0].startswith("2 result files were ignored")
    assert [task.get("result_error") for task in api.tasks(job)] == [None, "It holds NaN.", "It holds NaN."]


def test_a_later_attempt_clears_the_warning(rig, api):
    worker = rig.join("w")
    job = rig.submit({"retry.local": 1, "backoff.base": 0})
    worker.fail(**IGNORED), worker.finish(result="1")
    assert api.job(job)["warnings"] == []
