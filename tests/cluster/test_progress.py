import os
import pty
import select
import shlex
import subprocess
from contextlib import suppress

import psycopg
import pytest

from tests.support.cluster import MULLIGAN, gate, mulligan
from tests.support.waiting import until

PROGRESS = shlex.join([*MULLIGAN, "task", "progress"])
ERASE = b"\x1b[2K"


@pytest.mark.parametrize("command", ["wait", "run"])
def test_a_terminal_gets_a_bar_that_is_erased_at_the_end(cluster, tmp_path, command):
    script = f"{PROGRESS} 30 120 --message '[red]a.png'; {gate(tmp_path / 'go')}; echo done"
    arguments = ["--", "sh", "-c", script] if command == "run" else [str(cluster.submit(script).id)]
    reader, terminal = pty.openpty()
    env, shown = cluster.env | {"TERM": "xterm", "COLUMNS": "100"}, bytearray()

    def has_shown(text):
        with suppress(OSError):  # the command has ended
            while select.select([reader], [], [], 0)[0]:
                shown.extend(os.read(reader, 65536))
        return text in shown

    with subprocess.Popen([*MULLIGAN, command, *arguments], env=env, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        try:
            until(lambda: has_shown(b"30 of 120 (25%)") and has_shown(b"[red]a.png"), "the bar")
        finally:
            (tmp_path / "go").touch()
        until(lambda: has_shown(b"succeeded"), "the end")
    os.close(reader)
    assert process.returncode == 0
    assert (ERASE + b"done\r\n" in shown) == (command == "run")
    assert shown.rpartition(ERASE)[2].removeprefix(b"done\r\n").startswith(b"mulligan: ")


def test_a_pipe_gets_no_bar_and_show_gives_the_last_progress(cluster):
    job = cluster.submit(f"{PROGRESS} 2.5 --message GB; {PROGRESS} -1 many")
    waited = mulligan(cluster.env, "wait", job.id)
    assert waited.stdout == ""
    assert all(line.startswith("mulligan: ") and "GB" not in line for line in waited.stderr.splitlines())
    assert "2.5 GB" in mulligan(cluster.env, "show", job.id).stdout
    assert "DONE: '-1' is too small" in job.log("stderr").decode().replace('"', "'")
    assert "TOTAL: 'many' is not a number" in job.log("stderr").decode().replace('"', "'")


def test_progress_does_not_wait_for_a_row_that_a_request_holds(cluster, tmp_path):
    if not (url := cluster.env.get("MULLIGAN_DATABASE_URL")):
        pytest.skip("SQLite locks no rows")
    job = cluster.submit(f"{PROGRESS} 1; {gate(tmp_path / 'go')}; {PROGRESS} 2; echo told; exec sleep 600")
    until(lambda: job.read()["progress"], "its first progress")
    with psycopg.connect(url) as request:
        request.execute("SELECT 1 FROM jobs_attempt WHERE job_id = %s FOR NO KEY UPDATE", [job.id])
        (tmp_path / "go").touch()
        job.wait_for_output("told")
        cluster.submit("sleep 1").wait("succeeded")
        assert job.read()["progress"]["done"] == 1
    until(lambda: job.read()["progress"]["done"] == 2, "the report to be repeated")
