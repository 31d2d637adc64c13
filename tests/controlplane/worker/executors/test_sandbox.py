"""The worker's folder holds its data folder and a socket that stands for Redis's, so both must be hidden."""

import os
import shlex
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest

from controlplane import config
from controlplane.core.parsing.errors import Invalid
from controlplane.wire.messages import AttemptLimits
from controlplane.worker.executors.executor import ProcessExecutor
from controlplane.worker.options import read_options
from tests.support.servers import require
from tests.support.waiting import until

pytestmark = pytest.mark.slow

IN_A_JOB = {f"MULLIGAN_{name}": "1" for name in ("JOB_ID", "TASK_INDEX", "ATTEMPT", "SIZE")}


@pytest.fixture(autouse=True)
def redis_socket(tmp_path, monkeypatch):
    require("bwrap", package="bubblewrap")
    (path := tmp_path / "run/redis/s").parent.mkdir(parents=True)
    path.touch()
    monkeypatch.setenv("MULLIGAN_REDIS_URL", f"unix://:hunter2@{path}")
    return path


@pytest.fixture
def outside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    for name in ("shown", "private", "app"):
        (folder / name).mkdir()
        (folder / name / "file").write_text(f"{name}\n")
    return folder


@pytest.fixture
def options(tmp_path, outside):
    (tmp_path / ".env").write_text("hunter2")
    flags = {"sandbox": True, "mount": [str(outside / "shown")], "hide": [str(tmp_path / ".env")]}
    return read_options(name="w", slots=4, workdir=str(tmp_path), gpus="0,1", **flags)


@pytest.fixture
def succeeds(run):
    return lambda script, **fields: run(script, **fields).outcome == "succeeded"


@contextmanager
def running(run, heard, script, **fields):
    """From its first output. It is stopped at the end of the block."""
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(run, script, stop, **fields)
        try:
            until(heard.text, "the program to start")
            yield attempt
        finally:
            stop.set()


def sandboxed_processes():
    """Bubblewrap ends only after all that is in its sandbox."""
    everyone = psutil.process_iter(["ppid", "name"])  # which skips those that end meanwhile
    return [process for process in everyone if process.info == {"ppid": os.getpid(), "name": "bwrap"}]


def test_a_program_sees_only_what_is_named(succeeds, heard, outside, tmp_path, home):
    assert succeeds(f"echo 1 > made && cat {outside}/shown/file && touch /tmp/own ~/own /dev/shm/own")
    assert (tmp_path / "made").exists()
    refused = [
        *(
            f"test -w {path}"
            for path in ("/", "/usr", "/etc", "/proc/sys/vm/swappiness", sys.prefix, outside / "shown")
        ),
        *(f"ls {path}" for path in (outside / "private", home.path, "run/redis/s", "/tmp/own", "~/own")),
        *(f"kill -0 {os.getpid()}", "grep 'hunter[2]' .env", "grep 'hunter[2]' /proc/*/environ /proc/*/cmdline"),
        *(
            "touch data/new",
            "mv data moved",
            "mv run moved",
            "umount data",
            "grep -v '0000$' /proc/self/status | grep CapEff",
        ),
    ]
    assert succeeds("; ".join(f"if ({each}) >&2; then echo {shlex.quote(each)}; fi" for each in refused))
    assert heard.text() == "shown\n"


def test_a_socket_that_redis_makes_anew_stays_hidden(run, heard, redis_socket, tmp_path):
    with running(run, heard, "echo up; until [ -e go ]; do sleep 0.02; done; ls -A run/redis") as attempt:
        redis_socket.unlink()
        redis_socket.touch()
        (tmp_path / "go").touch()
        attempt.result()
    assert heard.text() == "up\n"


def test_an_app_names_more_folders_but_not_the_worker_s_own(run, succeeds, outside, tmp_path, home):
    app = outside / "app"
    (outside / "current").symlink_to("app")
    assert succeeds(f"touch new && cat {outside}/current/file", cwd=str(outside / "current"))
    assert succeeds("cat file && ! touch new", cwd=str(app), mounts=[str(app)])
    assert succeeds(f"touch {app}/other", mounts=[f"{app}:rw"])
    assert succeeds(f"ls {outside}/private && ! ls {home.path} && ! ls run/redis/s", mounts=[f"{tmp_path.parent}:rw"])
    assert succeeds(f"! test -w {sys.prefix}", mounts=[f"{sys.prefix}:rw"])
    assert succeeds(f"! ls {home.path}/lock && ! ls run/redis/s", mounts=[str(home.path), str(tmp_path / "run/redis")])
    assert "/no/such does not exist" in run("true", mounts=["/no/such"]).detail
    assert "whole machine" in run("true", cwd="/").detail


def test_a_link_that_a_job_has_left_shows_nothing_to_the_next(run, succeeds, outside, tmp_path):
    assert succeeds(f"ln -s {outside}/private link")
    assert succeeds("! cat link/file", mounts=[str(tmp_path / "link")])
    assert "leads out by a link" in run("cat file", cwd="link").detail


def test_the_worker_does_not_read_a_result_through_a_link(run, home, outside):
    (outside / "private/file").write_text('"hunter2"')
    report = run(f'ln -s {outside}/private/file "$MULLIGAN_RESULT_FILE"')
    assert (report.result, "it is a link" in report.detail, list(home.results.iterdir())) == (None, True, [])


def test_without_the_network_it_has_only_its_own_loopback(succeeds):
    with socket.create_server(("127.0.0.1", 0)) as server:
        call = [sys.executable, "-c", f"import socket; socket.create_connection({server.getsockname()})"]
        assert [succeeds(call, terms=AttemptLimits(network=network)) for network in (True, False)] == [True, False]


def test_it_ends_and_reports_as_without_a_sandbox(run, heard, home):
    ends = [run(script) for script in ("exit 143", "kill -TERM $$", "kill -PIPE $$", "kill -9 1; exit 3")]
    assert [(end.exit_code, end.signal) for end in ends] == [(143, ""), (None, "SIGTERM"), (None, "SIGPIPE"), (3, "")]
    script = 'mulligan task ready && cd "$MULLIGAN_SCRATCH" && echo 1 > r && cp r "$MULLIGAN_RESULT_FILE"'
    report = run(script, env=IN_A_JOB, ready="notify", terms=AttemptLimits(exclusive=True))
    assert (report.result, report.ready_after > 0, report.cpu_seconds > 0) == ("1", True, True)
    report = run("(sleep 0.1; echo GPU $CUDA_VISIBLE_DEVICES) &", terms=AttemptLimits(exit_grace=60), gpus=["1"])
    assert (report.detail, heard.text()) == ("", "GPU 1\n")
    hog = f"{sys.executable} -c 'import time; x = b\"x\" * 60_000_000; time.sleep(600)'"
    assert run(f"{hog} & (setsid {hog} &); wait", memory=100_000_000).outcome == "memory"
    assert '"sleep"' in run("setsid env -i sleep 600 & sleep 0.1").detail
    assert not [*sandboxed_processes(), *home.scratch.iterdir()]


@pytest.mark.parametrize(
    ("trap", "end"), [("'echo saved; exit 0'", (0, "", "up\nsaved\n")), ("''", (None, "SIGKILL", "up\n"))]
)
def test_a_stop_gives_the_grace(run, heard, trap, end):
    terms = AttemptLimits(kill_grace=60 if "saved" in trap else 0.1)
    with running(run, heard, f"trap {trap} TERM; echo up; while :; do sleep 0.05; done", terms=terms) as attempt:
        pass
    assert (attempt.result().exit_code, attempt.result().signal, heard.text()) == end
    assert (attempt.result().outcome, sandboxed_processes()) == ("stopped", [])


def test_a_program_that_cannot_start_says_why(run, outside, tmp_path):
    for path, content in ((outside / "private/job", "#!/bin/sh\n"), (tmp_path / "job", f"#!{outside}/private/job\n")):
        path.write_text(content)
        path.chmod(0o755)
    assert "private/job is not shown in the sandbox" in run([f"{outside}/private/job"]).detail
    assert "If the worker has it" in run(["./job"]).detail
    assert "There is no program" in run(["no-such-program"]).detail
    assert "chmod +x" in run([f"{outside}/shown/file"]).detail
    assert not sandboxed_processes()


@pytest.mark.parametrize("prelude", ["", "import socket; pair = socket.socketpair()"], ids=["forked", "not forked"])
def test_functions_stay_warm_in_their_sandbox(project, executor, home, prelude):
    project.write(f"""{prelude}
from mulligan import current_task
def work(code=""):
    exec(code)
    current_task().progress(1)
    return os.getpid(), os.path.exists({str(home.path)!r}), os.listdir(current_task().scratch.parent)
""")
    first, second = project.call({"code": "(current_task().scratch / 'file').touch()"}), project.call()
    assert (first.result[1:], second.result, len(project.imports)) == (
        [False, ["1"]],
        [first.result[0], False, ["2"]],
        1,
    )
    assert project.call({"code": "os.kill(os.getpid(), 15)"}).signal == "SIGTERM"
    assert project.call({"code": "time.sleep(600)"}, terms={"timeout": 0.2}).outcome == "timeout"
    assert project.call({"code": "x = b'x' * 90_000_000; time.sleep(600)"}, memory=80_000_000).outcome == "memory"
    assert project.call({"code": "current_task().set_result(7); os._exit(3)"}).result == 7
    assert "no program" in project.call(python="/no/such/python").detail
    home.socket.unlink()
    assert project.call().outcome == "succeeded"
    executor.pool.renew()
    until(lambda: not [*sandboxed_processes(), *home.scratch.iterdir()], "the sandboxes to end")


def test_a_worker_that_cannot_sandbox_says_why(home, logs, guardian, members, tmp_path, outside, monkeypatch):
    def refusal(workdir=outside, **flags):
        with pytest.raises((Invalid, config.ConfigError)) as caught:
            ProcessExecutor(
                home, read_options(**{"sandbox": True} | flags, workdir=str(workdir)), logs, guardian, members
            )
        return str(caught.value)

    (outside / "link").symlink_to(tmp_path)
    assert "is the worker's own" in refusal(home.path)
    assert "holds Redis's socket" in refusal(tmp_path / "run/redis")
    assert "whole machine" in refusal("/")
    assert "where a job could change it" in refusal(mount=[str(outside / "link")])
    assert "does not exist" in refusal(hide=["/no/such"])
    assert "without --sandbox" in refusal(sandbox=False, mount=["/srv"])
    monkeypatch.setenv("PATH", str(outside))
    assert "Install bubblewrap" in refusal()
    (outside / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1")
    (outside / "bwrap").chmod(0o755)
    assert "bwrap: No permissions to create new namespace. It needs" in refusal()
