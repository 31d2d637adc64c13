import json
import os
import pwd
import resource
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from controlplane.wire.messages import RESULT_IGNORED, AttemptLimits
from controlplane.worker.processes import launch
from mulligan import Task, TaskError
from tests.support.waiting import is_alive, until

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def worker_s_environment(monkeypatch):
    monkeypatch.setenv("MULLIGAN_REDIS_URL", "redis://:hunter2@example")
    monkeypatch.setenv("UNRELATED", "1")
    monkeypatch.setenv("TZ", "UTC")


either_way = pytest.mark.parametrize("run", [False, True], ids=["plain", "exclusive"], indirect=True)


@either_way
def test_a_program_gets_a_clean_environment_and_no_input(run, heard, tmp_path):
    show = "import json, os, sys; print(json.dumps([dict(os.environ), os.getcwd(), sys.stdin.read()]))"
    run([sys.executable, "-c", show], env={"MODE": "fast"})
    env, cwd, typed = json.loads(heard.text())
    assert set(env) - {"LC_CTYPE"} == {"PATH", "HOME", "LANG", "TZ", "TMPDIR", "MODE"} | {
        "USER",
        "LOGNAME",
        "SHELL",
        "PYTHONUNBUFFERED",
    } | {f"MULLIGAN_{name}" for name in ("RESULT_FILE", "SCRATCH", "TASK_SOCKET", "TASK_TOKEN")}
    assert (cwd, typed) == (str(tmp_path), "")


def test_mulligan_is_on_the_path_even_when_the_app_sets_its_own(run, heard):
    assert run("mulligan --version", env={"PATH": "/usr/bin:/bin"}).outcome == "succeeded"
    assert heard.text().startswith("mulligan 0.")


def test_a_secret_reaches_the_program_but_not_its_log(run, heard, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2")
    run('[ "$KEY" = hunter2 ] && echo "key is $KEY" >&2', pass_env=["KEY"])
    assert heard.text("stderr") == "key is ***\n"


@pytest.mark.parametrize(
    ("content", "mode", "advice"),
    [
        (None, 0, "There is no program ./job in"),
        (b"#!/bin/sh\ntrue\n", 0o644, "chmod +x"),
        (b"#!/bin/sh\r\ntrue\r\n", 0o755, "Windows line endings"),
        (b"\xef\xbb\xbf#!/bin/sh\ntrue\n", 0o755, "with nothing before it"),
        (b"#!/no/such/python\n", 0o755, "is missing: #!/no/such/python"),
    ],
)
@either_way
def test_a_program_that_cannot_start_says_why(run, tmp_path, content, mode, advice):
    if content:
        (tmp_path / "job").write_bytes(content)
        (tmp_path / "job").chmod(mode)
    report = run(["./job"])
    assert (report.outcome, report.duration) == ("launch_error", None)
    assert advice in report.detail


@either_way
def test_a_missing_folder_is_not_blamed_on_the_program(run):
    assert run(["true"], cwd="/no/such/folder").detail.startswith("Cannot enter the folder /no/such/folder")


def test_what_a_program_leaves_in_the_background_ends_with_it(run, heard):
    assert run("sleep 600 & echo $!").outcome == "succeeded"
    assert not is_alive(int(heard.text()))


def test_a_stop_gives_the_grace_then_kills_every_descendant(run, heard):
    daemon = "import os, time; os.fork() and os._exit(0); os.setsid(); print(os.getpid(), flush=True); time.sleep(600)"
    escape = f"{sys.executable} -c '{daemon}'"
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(
            run, f"trap '' TERM; {escape}; sleep 600 & echo $!; wait", stop, AttemptLimits(kill_grace=0.2)
        )
        pids = until(lambda: len(found := heard.text().split()) == 2 and found, "both children")
        stop.set()
    assert (running.result().outcome, running.result().signal) == ("stopped", "SIGKILL")
    assert not any(is_alive(int(pid)) for pid in pids)


def test_a_program_may_clean_up_after_sigterm_and_is_still_stopped(run, heard):
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, "trap 'echo saved; exit 0' TERM; echo up; while :; do sleep 0.05; done", stop)
        until(heard.text, "the program to start")
        stop.set()
    assert (running.result().outcome, running.result().exit_code, heard.text()) == ("stopped", 0, "up\nsaved\n")


@pytest.mark.parametrize(
    "content",
    [b'{"a": "\xc3\xa9"}', b'\xef\xbb\xbf{\r\n"a": "\xc3\xa9"\r\n}\r\n', '{"a": "é"}'.encode("utf-16")],
    ids=["clean", "BOM and CRLF", "UTF-16"],
)
def test_a_result_is_read_however_it_was_saved(run, tmp_path, home, content):
    (tmp_path / "r").write_bytes(content)
    assert json.loads(run('cp r "$MULLIGAN_RESULT_FILE"').result) == {"a": "é"}
    assert not list(home.results.iterdir())


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo '{oops' >", "line 1, column 2"),
        ("echo '{\"loss\": NaN}' >", "loss: NaN is not a finite number"),
        ("printf '%s' '\"\\u0000\"' >", "NUL"),
        ("head -c 1048577 /dev/zero >", "larger than 1 MiB"),
        ("mkfifo", "not a file"),
    ],
)
def test_a_bad_result_is_named_and_does_not_change_the_outcome(run, script, cause):
    report = run(f'{script} "$MULLIGAN_RESULT_FILE"')
    assert (report.outcome, report.result) == ("succeeded", None)
    assert report.detail.startswith(RESULT_IGNORED)
    assert cause in report.detail


@pytest.mark.slow
def test_a_peak_between_two_samples_is_not_missed(run):
    size = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + 2**24
    assert run(f"sleep 0.2; {sys.executable} -c 'b\"x\" * {size}'").peak_memory > size


def test_peak_memory_counts_the_children(run):
    hog = f"{sys.executable} -c 'import time; x = b\"x\" * 80_000_000; time.sleep(2.5)'"
    assert run(f"{hog}; true").peak_memory > 80_000_000


@pytest.mark.parametrize("wrapper", ["timeout 600", "setsid"])
def test_a_child_that_left_the_process_group_ends_with_the_program_too(run, heard, wrapper):
    run(f"{wrapper} sh -c 'echo $$; touch up; exec sleep 600' & until [ -e up ]; do sleep 0.02; done")
    assert not is_alive(int(heard.text()))


HOG = f"{sys.executable} -c 'import time; x = b\"x\" * 60_000_000; time.sleep(600)'"


def test_the_memory_limit_spans_the_whole_tree(run):
    report = run(f"{HOG} & (setsid {HOG} &); wait", memory=100_000_000)
    assert (report.outcome, report.signal, report.peak_memory > 100_000_000) == ("memory", "SIGKILL", True)


def test_pages_that_forked_children_share_count_once(run):
    forks = "import os, time; x = b'x' * 60_000_000; os.fork(); os.fork(); time.sleep(1)"
    assert run([sys.executable, "-c", forks], memory=150_000_000).outcome == "succeeded"


@pytest.mark.parametrize(
    ("ready", "script", "is_ready"),
    [
        ("spawn", "true", True),
        ("notify", "echo listening", False),
        ("notify", "mulligan task ready", True),
        ({"output": "^listening on [0-9]+$"}, "printf 'x\\nlisten' >&2; sleep 0.1; echo ing on 80 >&2", True),
        ({"output": "^listening"}, "echo not listening", False),
        ({"output": "^ready$"}, "printf ready; sleep 0.1; echo ' check failed'", False),
    ],
)
def test_ready_is_as_the_app_says(run, heard, ready, script, is_ready):
    env = {f"MULLIGAN_{name}": "1" for name in ("JOB_ID", "TASK_INDEX", "ATTEMPT", "SIZE")}
    report = run(f"{script}; exit 1", ready=ready, env=env)
    assert (report.ready_after is not None, heard.starts[-1].ready_after is not None) == (is_ready, is_ready)


@pytest.mark.parametrize(("ready", "outcome"), [("notify", "init_timeout"), ("spawn", "timeout")])
def test_the_init_timeout_binds_only_until_it_is_ready(run, ready, outcome):
    assert run("sleep 600", terms=AttemptLimits(timeout=0.5, init_timeout=0.1), ready=ready).outcome == outcome


def test_it_cannot_become_ready_while_it_is_stopped_for_not_being_so(run, heard):
    script = "trap 'echo up; exit' TERM; while :; do sleep 0.02; done"
    report = run(script, terms=AttemptLimits(init_timeout=0.5), ready={"output": "^up"})
    assert (report.outcome, report.ready_after, heard.starts[-1].ready_after) == ("init_timeout", None, None)


def test_a_token_is_worthless_once_its_attempt_has_ended(run, heard):
    run("env")
    env = dict(line.split("=", 1) for line in heard.text().splitlines())
    task = Task(env | {f"MULLIGAN_{name}": "1" for name in ("JOB_ID", "TASK_INDEX", "ATTEMPT", "SIZE")})
    with pytest.raises(TaskError, match="has ended"):
        task.ready()


@either_way
def test_nothing_starts_once_the_lease_has_ended(run, heard, tmp_path):
    heard.is_leased = lambda since: False
    assert (run("touch started").detail, (tmp_path / "started").exists()) == ("It never started.", False)


@either_way
def test_a_program_dies_of_a_broken_pipe_as_usual(run):
    assert run("kill -PIPE $$").signal == "SIGPIPE"


@pytest.mark.parametrize(("env", "log"), [({}, "early\n"), ({"PYTHONUNBUFFERED": ""}, "")])
def test_python_s_output_is_not_lost_in_its_buffer_unless_the_app_says_so(run, heard, env, log):
    run([sys.executable, "-c", "import os; print('early'); os.kill(os.getpid(), 15)"], env=env)
    assert heard.text() == log


def test_a_program_knows_its_user(run, heard):
    run('echo "$USER $LOGNAME"; "$SHELL" -c "echo works"')
    assert heard.text().split() == [*[pwd.getpwuid(os.getuid()).pw_name] * 2, "works"]


def test_a_user_that_the_system_does_not_know_goes_by_its_id(monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1_234_567)
    for name in ("HOME", "USER", "LOGNAME"):
        monkeypatch.delenv(name, raising=False)
    env = launch.inherited()
    assert [env[name] for name in ("USER", "LOGNAME", "HOME", "SHELL")] == ["1234567", "1234567", "/", "/bin/sh"]
