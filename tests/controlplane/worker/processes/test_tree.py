import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from controlplane.wire.messages import AttemptLimits
from controlplane.worker.processes import descendants, tags
from controlplane.worker.processes.guardian import Guardian
from controlplane.worker.processes.index import ProcessIndex
from controlplane.worker.processes.tree import ProcessTree
from tests.support.cluster import gate
from tests.support.waiting import is_alive, until

pytestmark = pytest.mark.slow

# As ssh-agent does, it makes itself non-dumpable, so that only root may read its environment.
UNREADABLE = (
    f"{sys.executable} -c 'import ctypes, os, time; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); "
    "child = os.fork(); child and (print(child, flush=True), os._exit(0)); os.setsid(); time.sleep(600)'"
)
BARE = "env -i setsid sh -c 'sleep 600 & echo $!'"
HOG = f"{sys.executable} -c 'import time; x = b\"x\" * 90_000_000; time.sleep(600)'"


def test_a_filter_finishes_after_the_program_and_the_attempt_ends_with_it(run, tmp_path):
    report = run(["bash", "-c", "exec > >(sort > out); seq 5000"], terms=AttemptLimits(exit_grace=600))
    assert (report.outcome, report.detail, len((tmp_path / "out").read_text().split())) == ("succeeded", "", 5000)


def test_a_child_may_still_print_and_write_the_result_and_so_may_its_own_child(run, heard):
    late = "(sleep 0.1; echo late; echo 1 > $MULLIGAN_RESULT_FILE)"
    report = run(f"(sleep 0.1; {late} &) &", terms=AttemptLimits(exit_grace=600))
    assert (report.result, heard.text(), report.detail) == ("1", "late\n", "")


def test_what_outstays_the_grace_is_named(run):
    report = run("sleep 600 & trap '' TERM; tail -f /dev/null &", terms=AttemptLimits(exit_grace=0.5, kill_grace=0.3))
    stopped, killed = report.detail.split(". ")
    assert report.outcome == "succeeded"
    assert stopped.startswith('It exited and left "sleep", "tail" running for attempt.exit_grace')
    assert killed.startswith('Of its children, "tail" outlived SIGTERM')


@pytest.mark.parametrize("outcome", ["stopped", "memory", "lost"])
def test_the_grace_does_not_hold_off_an_interruption(run, heard, tmp_path, outcome):
    stop, terms = threading.Event(), AttemptLimits(exit_grace=600, exclusive=outcome == "lost")
    child = f"{gate(tmp_path / 'go')}; exec {HOG if outcome == 'memory' else 'sleep 600'}"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, f"({child}) & echo $$ $!", stop, terms, memory=80_000_000)
        program, child = map(int, until(heard.text, "the child").split())
        until(lambda: not is_alive(program), "the exit")
        (tmp_path / "go").touch()
        heard.is_leased = lambda since: outcome != "lost"
        if outcome == "stopped":
            stop.set()
    assert (running.result().outcome, running.result().exit_code, is_alive(child)) == (outcome, 0, False)


@pytest.mark.parametrize(("code", "outcome"), [(0, "succeeded"), (3, "exit")])
def test_the_exit_code_stands_when_the_timeout_ends_the_grace(run, code, outcome):
    report = run(f"sleep 600 & exit {code}", terms=AttemptLimits(exit_grace=600, timeout=1))
    assert (report.outcome, report.exit_code, "had to be stopped" in report.detail) == (outcome, code, True)


@pytest.mark.parametrize("run", [False, True], ids=["plain", "exclusive"], indirect=True)
@pytest.mark.parametrize("daemon", [BARE, UNREADABLE, f"env -i {UNREADABLE}"], ids=["bare", "unreadable", "both"])
def test_a_daemon_that_shows_no_marker_ends_with_its_job(run, heard, daemon):
    assert "had to be stopped" in run(daemon).detail
    assert not is_alive(int(heard.text()))


def test_a_daemonized_redis_ends_with_its_job(run, heard, tmp_path):
    redis = "redis-server --daemonize yes --port 0 --unixsocket r.sock --pidfile r.pid --save ''"
    report = run(f"{redis} > /dev/null; until [ -s r.pid ]; do sleep 0.02; done; cat r.pid")
    assert ('"redis-server"' in report.detail, is_alive(int(heard.text()))) == (True, False)


def test_the_daemons_of_other_attempts_and_of_strangers_are_left_alone(run, heard, tmp_path):
    with ThreadPoolExecutor(8) as pool, subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={}) as stranger:
        start = f"daemon=$({BARE.replace('600', '600 >&-')})"
        script = f"{start}; {gate(tmp_path / 'go')}; grep -q 'State:.[RSD]' /proc/$daemon/status"
        staying = [pool.submit(run, script, number=number) for number in range(100, 104)]
        details = list(
            pool.map(lambda number: run(BARE, terms=AttemptLimits(exit_grace=0.5), number=number).detail, range(12))
        )
        (tmp_path / "go").touch()
        assert [each.result().outcome for each in staying] == ["succeeded"] * 4
        assert stranger.poll() is None
    assert all('left "sleep" running' in detail for detail in details)
    assert not any(is_alive(int(pid)) for pid in heard.text().split())


def test_the_guardian_kills_an_exclusive_daemon_after_its_session_has_gone_and_spares_the_worker(home):
    guardian, marker = Guardian(home.marker), home.result_file(1)
    guardian.extend_lease(float("inf"))
    with tags.starting(marker):  # as a worker that froze while it started the program
        program = subprocess.Popen(BARE, shell=True, stdout=subprocess.PIPE, start_new_session=True)
        with program:
            daemon = int(program.stdout.readline())
        guardian.watch(program.pid, marker)
        guardian.forget(program.pid)
        guardian.extend_lease(0)
        until(lambda: not is_alive(daemon), "the kill")
    guardian.close()


def test_a_start_that_hangs_holds_up_no_other(run, home):
    marker = home.result_file(7)
    with ThreadPoolExecutor() as pool, tags.starting(marker), subprocess.Popen(["cat"], stdin=subprocess.PIPE) as hung:
        assert "had to be stopped" in pool.submit(run, BARE).result(timeout=30).detail
        assert [process.pid for process in descendants.find((), marker)] == [hung.pid]


def test_a_script_is_signalled_before_its_commands(home):
    guardian, script = Guardian(home.marker), "for _ in $(seq 60); do sleep 600 & done; echo up; wait"
    with subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True) as program:
        program.stdout.readline()
        tree = ProcessTree(program.pid, home.result_file(1), False, ProcessIndex(), guardian)
        signalled = tree.terminate()
        tree.kill(), tree.close(), guardian.close()
    assert (signalled[0].pid, len(signalled)) == (program.pid, 61)
