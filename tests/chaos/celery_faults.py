"""A cluster with a Celery project, and what can go wrong there. Its broker and result backend are spared."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.chaos import faults
from tests.support.cluster import clean_environment
from tests.support.servers import Redis, free_port

_PROJECT = Path(__file__).with_name("celery_project")
WORKERS = ("x", "y", "z")
_LONGER_THAN_INTAKE_MAY_HOLD = 18


class CeleryVictim(faults.Victim):
    def start(self):
        self.broker = self.cleanup.enter_context(Redis(port=free_port()))
        self.project_env = {"SHOP_REDIS": f"redis://127.0.0.1:{self.broker.port}/0", "SHOP_FOLDER": str(self.folder)}
        self.project_env |= {"PYTHONPATH": str(_PROJECT), "PYTHONDONTWRITEBYTECODE": "1"}
        self.caught_holding = 0
        super().start()
        self.shop_ledger.touch()
        states = self.broker.client.pubsub()
        states.psubscribe(**{"celery-task-meta-*": self._note_state})
        watcher = states.run_in_thread(0.1, daemon=True)
        self.cleanup.callback(lambda: (watcher.stop(), watcher.join()))

    @property
    def shop_ledger(self):
        return self.folder / "shop-ledger"

    def worker_flags(self, name):
        if name not in WORKERS:
            return super().worker_flags(name)
        flags = ["celery", "-A", "shop", "-n", name, "-c", "4", "--python", sys.executable]
        return flags, self.project_env | {"SHOP_WORKER": name}

    def caller(self, verb):
        command, pipes = [sys.executable, _PROJECT / "caller.py", verb], subprocess.PIPE
        return subprocess.Popen(
            command, env=clean_environment(**self.project_env), stdin=pipes, stdout=pipes, text=True
        )

    def intake_of(self, name):
        """None while it is starting."""
        with suppress(OSError, ValueError, psutil.Error):
            pid = int((self.folder / f"intake-{name}").read_text())
            family = psutil.Process(self.processes[name].pid).children(recursive=True)
            return next((process for process in family if process.pid == pid), None)
        return None

    def _note_state(self, message):
        """The backend publishes each state that it stores, which is how a waiting `.get()` hears of it."""
        meta = json.loads(message["data"])
        with self.shop_ledger.open("a") as ledger:
            ledger.write(f"{meta['status']} {meta['task_id']} 0 backend {time.monotonic()}\n")


def _stop_intake(victim, name):
    """If possible while it holds messages that it has not acknowledged. The caller must continue or kill it."""
    broker, end = victim.broker.client, time.monotonic() + 2
    while time.monotonic() < end:
        if (held := broker.hkeys("unacked")) and (intake := victim.intake_of(name)):
            intake.suspend()
            time.sleep(0.3)  # the other workers acknowledge theirs meanwhile
            if any(broker.hmget("unacked", held)):
                victim.caught_holding += 1
                return intake
            intake.resume()
        time.sleep(0.002)
    if intake := victim.intake_of(name):
        intake.suspend()
    return intake


def kill_intake(victim, name, dice):
    with suppress(psutil.NoSuchProcess):
        if intake := _stop_intake(victim, name):
            intake.kill()


def freeze_intake(victim, name, dice):
    with suppress(psutil.NoSuchProcess):
        if intake := _stop_intake(victim, name):
            time.sleep(dice.choice([1, 3, _LONGER_THAN_INTAKE_MAY_HOLD]))
            intake.resume()


def kill_worker_in_a_hook(victim, name, dice):
    """Celery has then heard of a task's end, or of part of it, and Mulligan has not."""
    line, end = re.compile(rf"{dice.choice(['on_success', 'errback'])} \S+ \d+ {name} "), time.monotonic() + 3
    with victim.shop_ledger.open() as ledger:
        ledger.seek(0, os.SEEK_END)
        while not line.search(ledger.read()) and time.monotonic() < end:
            time.sleep(0.002)
    faults.kill_worker(victim, name, dice)


LOSING_A_WORKER = (kill_worker_in_a_hook, faults.kill_worker, faults.freeze_worker, faults.cut_off_worker)
LOSING_A_WORKER += (faults.slow_link,)
FAULTS = {parts: own for parts, own in faults.FAULTS.items() if parts not in (("web",), faults.WORKERS)}
FAULTS[WORKERS] = (*faults.FAULTS[faults.WORKERS], kill_intake, kill_intake, freeze_intake)
FAULTS[WORKERS] += (kill_worker_in_a_hook,) * 3
