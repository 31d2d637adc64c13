"""When processes are started, shared, kept and renewed."""

import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from controlplane.worker.options import read_options
from tests.support.waiting import is_alive, until

pytestmark = pytest.mark.slow

MIB = 2**20
PID = "def work(): return os.getpid()"
MEETS = """
def work(others=0, code=None):
    open(f"at-{os.getpid()}", "w").close()
    while sum(name.startswith("at-") for name in os.listdir()) <= others:
        time.sleep(0.01)
    return os.getpid() if code is None else os._exit(code)
"""


@pytest.fixture
def options(tmp_path, request):
    memory = getattr(request, "param", "100GiB")
    return read_options(name="w", slots=4, workdir=str(tmp_path), gpus="0,1", memory=memory)


def together(project, count):
    with ThreadPoolExecutor(count) as pool:
        return {report.result for report in pool.map(project.call, [{"others": count - 1}] * count)}


def until_gone(*pids):
    until(lambda: not any(map(is_alive, pids)), "the processes to end")


@pytest.mark.parametrize("prelude", ["", "import logging; logging.basicConfig(filename='log')"])
def test_attempts_that_come_together_share_one_import_and_their_processes_are_used_again(project, prelude):
    project.write(prelude + MEETS)
    pids = together(project, 3)
    assert (len(pids), len(project.imports)) == (3, 1)
    assert {project.call().result for _ in range(5)} <= pids


@pytest.mark.parametrize(
    "prelude",
    [
        "threading.Thread(target=time.sleep, args=[600], daemon=True).start()",
        "import _thread; _thread.start_new_thread(time.sleep, (600,))",
        "import socket; pair = socket.socketpair()",
        "import sqlite3; database = sqlite3.connect('db')",
        "helper = subprocess.Popen(['sleep', '600'])",
    ],
)
def test_an_import_that_a_fork_would_break_is_done_in_each_process(project, prelude):
    project.write(prelude + MEETS)
    assert together(project, 2) == set(project.imports)
    assert (project.call().result in project.imports, len(project.imports)) == (True, 2)


def test_forks_draw_different_random_numbers_and_leave_the_import_s_files_alone(project):
    project.write("""
        import random, tempfile
        folder = tempfile.TemporaryDirectory()
        def work(): return folder.name, os.path.isdir(folder.name), random.random()
    """)
    (name, _, one), (_, exists, other) = (project.call(terms={"max_attempts": 1}).result for _ in range(2))
    assert (exists, one == other, len(project.imports)) == (True, False, 1)
    project.executor.pool.renew()
    until(lambda: not os.access(name, os.F_OK), "the template's exit handlers")


def test_a_process_is_renewed_after_so_many_attempts(project):
    project.write(PID)
    pids = [project.call(terms={"max_attempts": 2}).result for _ in range(5)]
    assert [pids.count(pid) for pid in dict.fromkeys(pids)] == [2, 2, 1]
    assert not is_alive(pids[0])


LEAK = """
held = []
def work(mib, rest=0):
    held.append(b"x" * mib * 2**20), time.sleep(rest)
    return os.getpid()
"""


@pytest.mark.slow
def test_a_peak_that_is_over_when_the_call_returns_counts_for_that_call_only(project):
    project.write("def work(size): b'x' * size")
    size = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + 16 * MIB
    assert [project.call({"size": each}).peak_memory > size for each in (size, 1)] == [True, False]


def test_a_process_is_renewed_when_it_has_grown_too_large(project):
    project.write(LEAK)
    small, large, after = (project.call({"mib": mib}, terms={"max_memory": 60 * MIB}) for mib in (1, 60, 1))
    assert (large.outcome, large.peak_memory > 60 * MIB) == ("succeeded", True)
    assert small.result == large.result != after.result


def test_an_attempt_is_not_killed_for_what_earlier_ones_have_leaked(project):
    project.write(LEAK)
    assert {project.call({"mib": 30, "rest": 0.15}, memory=100 * MIB).outcome for _ in range(5)} == {"succeeded"}


def test_idle_processes_end_and_then_their_template(project):
    project.write(PID)
    until_gone(project.call(terms={"idle_timeout": 0.1}).result, *project.imports)
    assert (project.call().outcome, len(project.imports)) == ("succeeded", 2)


def test_with_no_idle_timeout_each_attempt_imports_and_leaves_nothing(project):
    project.write(PID)
    assert [project.call(terms={"idle_timeout": 0}).result for _ in range(2)] == project.imports
    assert not any(map(is_alive, project.imports))


@pytest.mark.parametrize("by", ["version", "signal"])
def test_new_code_is_used_while_a_running_attempt_finishes_with_the_old(project, by):
    source = """
        def work(gate=None):
            while gate and not os.path.exists(gate):
                open("waiting", "w").close(), time.sleep(0.01)
            return {!r}, os.getpid()
    """
    project.write(source.format("old"))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(project.call, {"gate": "go"})
        until((project.folder / "waiting").exists, "the call")
        _, idle = project.call().result
        project.write(source.format("the new"))
        if by == "signal":
            project.executor.pool.renew()
        newer = project.call(version=1 + (by == "version"))
        until_gone(idle)
        (project.folder / "go").touch()
    assert (running.result().result[0], newer.result[0]) == ("old", "the new")
    until_gone(running.result().result[1], project.imports[0])


def test_a_link_that_is_switched_to_another_release_takes_effect(project, tmp_path):
    for release in "ab":
        (tmp_path / release).mkdir()
        (tmp_path / release / "jobs.py").write_text(f"def work(): return {release!r}")
        (tmp_path / "next").symlink_to(release)
        (tmp_path / "next").replace(tmp_path / "current")
        assert project.call(cwd="current").result == release


def test_a_process_keeps_to_its_gpu_and_gives_it_up_to_others(project, run):
    project.write("SEEN = os.environ['CUDA_VISIBLE_DEVICES']\ndef work(): return SEEN, os.getpid()")
    zero, one, none, again = (project.call(gpus=gpus).result for gpus in (["0"], ["1"], [], ["0"]))
    assert ([zero[0], one[0], none[0]], again) == (["0", "1", ""], zero)
    assert run(f"! kill -0 {zero[1]} && kill -0 {one[1]}", gpus=["0"], number=99).outcome == "succeeded"


@pytest.mark.parametrize("options", ["400MiB"], indirect=True)
def test_idle_processes_make_way_for_an_attempt_that_needs_their_memory(project):
    project.write(LEAK)
    large, small = (project.call({"mib": mib}, app=app).result for app, mib in (("large", 100), ("small", 1)))
    project.call({"mib": 1}, app="third", memory=300 * MIB)
    assert (is_alive(large), is_alive(small)) == (False, True)


def test_only_so_many_processes_are_kept(project):
    project.write(PID)
    pids = [project.call(app=f"app-{number}").result for number in range(38)]
    until_gone(*pids[:2], *project.imports[:2])
    assert all(map(is_alive, pids[2:]))


@pytest.mark.parametrize("victim", ["process", "template"])
def test_a_death_between_attempts_costs_no_attempt(project, victim):
    project.write(MEETS)
    pid = project.call().result
    os.kill(killed := pid if victim == "process" else project.imports[0], signal.SIGKILL)
    until_gone(killed)
    (project.folder / f"at-{pid}").unlink()
    assert len(together(project, 2) - {None}) == 2


def test_a_fork_s_death_is_seen_though_its_template_has_died(project):
    project.write(MEETS)
    project.call()
    os.kill(project.imports[0], signal.SIGKILL)
    assert (project.call({"code": 3}).outcome, project.call().outcome) == ("signal", "succeeded")


def test_no_descriptor_or_process_is_left_after_any_kind_of_end(project):
    project.write(MEETS)
    before = psutil.Process().num_fds()
    project.call({"code": 1}), project.call(target="jobs:nothing"), project.call(python="/no/python")
    pid = project.call().result
    project.executor.pool.close()
    assert (psutil.Process().num_fds(), [p for p in (pid, *project.imports) if is_alive(p)]) == (before, [])
