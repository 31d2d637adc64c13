"""`call_app`, `caller` and `map`."""

import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from mulligan import Client, JobFailed, Unreachable, WaitTimeout
from tests.support.cluster import gate
from tests.support.servers import free_port
from tests.support.waiting import until

NO_RETRIES = {"retry.local": 0, "retry.reput": 0}


def giving(value):
    return {"script": f"echo '{value}' > \"$MULLIGAN_RESULT_FILE\""}


@pytest.fixture
def client(cluster):
    with Client(cluster.url, cluster.seed.token) as made:
        yield made


def test_a_program_s_result_or_the_end_of_its_stderr(client):
    assert client.call_app("script", **giving('{"a": 1}')) == {"a": 1}
    with pytest.warns(UserWarning, match="was ignored"):
        assert client.call_app("script", **giving("not json")) is None
    with pytest.raises(JobFailed) as caught:
        client.caller("script", policy=NO_RETRIES)(script="seq 5000 >&2; echo no such file >&2; exit 3")
    failure = pickle.loads(pickle.dumps(caught.value))
    assert (failure.job["state"], failure.attempt["exit_code"], failure.exception_class) == ("failed", 3, None)
    shown = "".join(traceback.format_exception(failure))
    assert shown.startswith(f"mulligan.JobFailed: Job {failure.job['id']} (script) failed. {failure.reason}")
    assert ("exit code 3" in shown, len(shown) < 5000, shown[-18:]) == (True, True, "5000\nno such file\n")


def test_a_call_that_times_out_goes_on_and_a_long_one_is_waited_for(client, tmp_path):
    script = f"{gate(tmp_path / 'go')}; {giving(1)['script']}"
    with pytest.raises(WaitTimeout, match=r"^Job \d+ is not finished after 0.1 s") as caught:
        client.caller("script", timeout=0.1)(script=script)
    looks = []

    def release_at_the_second_look(job):
        looks.append(job["state"])
        if len(looks) == 2:
            (tmp_path / "go").touch()

    assert client.wait(caught.value.job_id, on_look=release_at_the_second_look)["result"] == 1
    assert client.call_app("script", script=f"sleep 1.2; {script}") == 1


def test_map_gives_results_in_order_while_later_tasks_still_run(client, tmp_path):
    held = {"script": f"{gate(tmp_path / 'go')}; {giving(2)['script']}"}
    results = client.map("script", (held if n == 2 else giving(n) for n in range(6)))
    assert (len(results), next(results), next(results), client.job(results.job_id)["ended_at"]) == (6, 0, 1, None)
    (tmp_path / "go").touch()
    assert list(results) == [2, 3, 4, 5]


def test_a_failed_task_raises_in_its_turn_or_is_yielded(client):
    items = [giving(0), {"script": "echo bad row >&2; exit 1"}, giving(2)]
    results = client.map("script", items, policy=NO_RETRIES)
    assert next(results) == 0
    with pytest.raises(JobFailed, match=r"(?s)^Task 1 of job \d+ \(script\) failed.*bad row$"):
        next(results)
    assert list(results) == [2]
    first, failure, last = client.map("script", items, policy=NO_RETRIES, return_exceptions=True)
    assert (first, failure.task["params"]["script"], last) == (0, items[1]["script"], 2)


def test_only_a_with_block_cancels_what_is_left_of_a_map(client):
    results = client.map("script", [{"script": "exec sleep 600"}] * 3, timeout=0.1, max_running=1)
    with results:
        with pytest.raises(WaitTimeout) as caught:
            next(results)
        assert client.job(caught.value.job_id)["ended_at"] is None
    assert client.wait(results.job_id)["state"] == "cancelled"
    for index in range(3):
        with pytest.raises(JobFailed, match=f"Task {index} of job .* was cancelled"):
            next(results)


def test_a_map_of_nothing_makes_no_job_and_bad_input_is_named(client):
    with client.map("script", iter([])) as nothing:
        assert (list(nothing), nothing.job_id) == ([], None)
    with pytest.raises(TypeError, match=r"Item 1 is 'a.png'. Give a dict"):
        client.map("script", [{}, "a.png"])
    with pytest.raises(TypeError, match="array is no option"):
        client.caller("script", array={"size": 2})
    with pytest.raises(TypeError, match="timeout: Give seconds"):
        client.map("script", [giving(1)], timeout="1m")


def test_a_function_gets_keywords_of_any_name_and_its_exception_comes_back(cluster, client):
    cluster.api.post("apps/", {"name": "as-json", "function": "json:dumps"})
    cluster.api.post("apps/", {"name": "same", "function": "builtins:dict"})
    params = {"app": 1, "queue": 2, "timeout": 3, "self": 4}
    assert client.call_app("same", **params) == client.caller("same", queue="a", timeout=60)(**params) == params
    assert list(client.map("same", [{"n": 1}, {"n": 2}], {"shared": 0})) == [{"n": n, "shared": 0} for n in (1, 2)]
    with pytest.raises(JobFailed) as caught:
        client.caller("as-json", policy=NO_RETRIES)()
    assert (caught.value.exception_class, "'obj'" in caught.value.exception_message) == ("TypeError", True)


def test_a_failure_is_brief_in_a_list_of_results(client):
    [failure] = client.map("script", [{"script": "seq 500 >&2; exit 1"}], policy=NO_RETRIES, return_exceptions=True)
    first_line = f"Task 0 of job {failure.job['id']} (script) failed. {failure.reason}"
    assert repr(failure) == f"JobFailed({first_line!r})"


def test_threads_that_wait_do_not_block_their_client(client):
    job, waiters = client.submit("script", {"script": "true"}, not_before="2999-01-01")["id"], 110
    with ThreadPoolExecutor(waiters) as threads:
        before = psutil.Process().num_fds()
        waits = [threads.submit(client.wait, job, 60) for _ in range(waiters)]
        try:
            until(lambda: psutil.Process().num_fds() >= before + waiters - 5, "a connection for each thread")
        finally:
            client.cancel(job)
    assert {wait.result()["state"] for wait in waits} == {"cancelled"}


def test_a_timeout_also_ends_the_wait_for_a_server_that_is_away():
    with Client(f"http://127.0.0.1:{free_port()}", "token", patience=3600) as client:
        with pytest.raises(Unreachable):
            client.caller("script", timeout=0.2)()
        with pytest.raises(Unreachable):
            client.map("script", [{}], timeout=0.2)
