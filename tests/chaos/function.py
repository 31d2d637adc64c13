"""The harness's function. It keeps the same ledger as program.sh, and can also crash its process."""

import ctypes
import fcntl
import os
import subprocess
from pathlib import Path

LEDGER = Path(os.environ["LEDGER"])
kept_open = LEDGER.open() if os.environ.get("CANNOT_FORK") else None


def note(word, run):
    with LEDGER.open("a") as ledger:
        ledger.write(f"{word} {run}\n")


def work(failures=0, seconds=0, exclusive=False, lines=0, crashes=False, given=None):
    job, *_ = names = [os.environ[f"MULLIGAN_{name}"] for name in ("JOB_ID", "TASK_INDEX", "ATTEMPT", "WORKER")]
    note("start", run := " ".join(names))
    with Path(f"{LEDGER}.locks/{job}" if exclusive else os.devnull).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB) if exclusive else None
        except BlockingIOError:
            note("overlap", run)
        print("\n".join([run, *map(str, range(lines))]))
        if seconds:
            subprocess.run(["sleep", str(seconds)], start_new_session=True, pass_fds=[lock.fileno()], check=True)
    if int(os.environ["MULLIGAN_ATTEMPT"]) <= failures:
        note("failure", run)
        if crashes:
            ctypes.string_at(0)
        raise RuntimeError(run)
    note("success", run)
    return run
