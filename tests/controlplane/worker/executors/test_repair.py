import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from controlplane import config
from controlplane.wire.messages import RESULT_IGNORED
from controlplane.worker.directory import lock
from tests.support.cluster import gate
from tests.support.waiting import until

pytestmark = pytest.mark.slow

USES_EVERYTHING = 'mulligan task ready && echo 1 > "$MULLIGAN_RESULT_FILE"'
IN_A_JOB = {f"MULLIGAN_{name}": "1" for name in ("JOB_ID", "TASK_INDEX", "ATTEMPT", "SIZE")}


@pytest.fixture
def delete(home, tmp_path):
    """In one step, so that the worker cannot make the folder again while it is being emptied."""

    def delete_it(part):
        path = {"socket": home.socket, "home": home.path, "data": config.data_dir()}.get(part, home.path / part)
        path.rename(tmp_path / "deleted")

    return delete_it


@pytest.mark.parametrize("part", ["results", "bin", "socket", "home", "data"])
def test_what_was_deleted_is_made_again_for_the_next_job(run, home, delete, part):
    delete(part)
    report = run(USES_EVERYTHING, env=IN_A_JOB)
    assert (report.outcome, report.result, report.detail) == ("succeeded", "1", "")
    assert lock(home.path / "lock", patience=0) is None
    assert (home.path / "incarnations").read_text() == home.incarnation


def test_it_is_made_again_for_a_job_that_is_running(run, heard, home, delete, tmp_path):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, f"{gate(tmp_path / 'go')}; {USES_EVERYTHING}", env=IN_A_JOB)
        until(lambda: heard.starts, "the start")
        delete("data")
        until(lambda: home.is_intact() and home.socket.exists(), "the repair")
        (tmp_path / "go").touch()
    assert (running.result().outcome, running.result().result) == ("succeeded", "1")


def test_a_job_that_fails_meanwhile_is_not_blamed_but_a_later_one_is(run, home):
    report = run(f"rm -r {home.results}; exit 1")
    assert (report.outcome, "had gone missing" in report.detail) == ("lost", True)
    assert run("exit 1").outcome == "exit"


def test_a_result_that_went_with_its_folder_is_missed(run, home):
    report = run(f'echo 1 > "$MULLIGAN_RESULT_FILE"; rm -r {home.results}')
    assert (report.outcome, report.result, report.detail.startswith(RESULT_IGNORED)) == ("succeeded", None, True)


def test_a_folder_that_cannot_be_made_again_is_not_the_job_s_fault(home, request):
    shutil.rmtree(home.results)
    home.results.touch()
    run = request.getfixturevalue("run")
    assert [run(script).outcome for script in ("true", 'echo 1 > "$MULLIGAN_RESULT_FILE"')] == ["succeeded", "lost"]
