import json

import pytest

from apps.jobs.models import Attempt, Task
from tests.support.client import Api


@pytest.mark.parametrize(
    ("wait", "said"), [("61s", "60s or less"), ("-1", "negative"), ("soon", "soon"), ("nan", "nan")]
)
def test_a_bad_wait_is_refused_before_anything_is_submitted(api, wait, said):
    job = api.submit()
    assert said in api.faults("GET", f"jobs/{job}/?wait={wait}")["wait"]
    assert said in api.faults("POST", f"jobs/?wait={wait}", {"app": "hello"})["wait"]
    assert [found["id"] for found in api.all("jobs/")] == [job]


def test_a_job_of_one_task_shows_its_result_but_not_in_lists(rig, api):
    worker = rig.join("a", slots=3)
    single, array = rig.submit(), rig.submit(array={"size": 2})
    assert api.job(single)["result"] is None
    worker.finish(single, result='{"n": 1}')
    worker.finish(array, index=0, result="2")
    assert (api.job(single)["result"], api.job(array)["result"]) == ({"n": 1}, None)
    assert not any("result" in job for job in api.all("jobs/"))


def test_tasks_can_be_read_up_to_the_first_that_is_unfinished(rig, api):
    worker, job = rig.join("a", slots=4), rig.submit(array={"size": 8})

    def finished_from(start):
        return [task["index"] for task in api.tasks(job, f"start={start}&until=unfinished")]

    for index in (0, 1, 3):
        worker.finish(job, index=index)
    assert [finished_from(start) for start in (0, 1, 2, 3, 7, 9)] == [[0, 1], [1], [], [3], [], []]
    api.post(f"jobs/{job}/cancel/")
    assert finished_from(2) == []  # it may yet succeed
    for index in worker.indexes:
        worker.finish(job, index=index)
    assert finished_from(2) == [2, 3, 4, 5, 6, 7]


def pages(api, page, link):
    yield [task["index"] for task in page["results"]], page
    if page[link]:
        yield from pages(api, api.get(page[link].partition("/api/v1/")[2]), link)


@pytest.mark.parametrize("query", ["", "state=running"])
def test_a_page_of_large_results_is_cut_short_in_both_directions(rig, api, query):
    rig.join("a", slots=12)
    job = rig.submit(array={"size": 12})
    Task.objects.filter(job=job, index__gte=2).update(result="x" * (2**20 - 2))
    forward = list(pages(api, api.get(f"jobs/{job}/tasks/?{query}"), "next"))
    assert [indexes for indexes, _ in forward] == [[0, 1, 2, 3, 4], [5, 6, 7], [8, 9, 10], [11]]
    assert max(len(json.dumps(page)) for _, page in forward) < 4 * 2**20
    backward = pages(api, forward[-1][1], "previous")
    assert [indexes for indexes, _ in backward] == [[11], [8, 9, 10], [5, 6, 7], [0, 1, 2, 3, 4]]


def test_an_ended_job_reads_the_same_alone_as_in_a_list(rig, api):
    worker, parent = rig.join("a"), rig.submit()
    worker.finish(parent)
    job, never_ran = rig.submit(depends_on=[{"job": parent}], tags=["t"]), api.submit(not_before="2999-01-01")
    api.post(f"jobs/{never_ran}/cancel/")
    worker.finish(job, result="1")
    Attempt.objects.filter(job=job).update(progress={"done": 1, "total": 2, "message": "half"})
    api.post("apps/", {"name": "other", "command": ["true"]})
    for reader in (api, Api("viewer")):
        listed = reader.all("jobs/")
        assert [reader.job(row["id"]).items() >= row.items() for row in listed] == [True] * 3
    assert (api.job(job)["progress"]["message"], api.job(job)["depends_on"][0]["job"]) == ("half", parent)
    assert Api("viewer", "narrow", apps=["other"]).refused(404, "GET", f"jobs/{job}/") == f"There is no job {job}."
