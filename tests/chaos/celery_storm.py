"""A Celery project's tasks are sent while faults strike Mulligan. Its broker and result backend are spared."""

import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.chaos import celery_flows, celery_verdict, faults
from tests.chaos.storm import POLICY, await_calm, deal, keep_logs, strike_all
from tests.chaos.verdict import Verdict, processes_of
from tests.support.cluster import clean_environment
from tests.support.servers import Redis, free_port

_PROJECT = Path(__file__).with_name("celery_project")
_SLICES = 20
_OWN_FRAME = r'File "\S*/(apps|controlplane)/'  # Celery logs a traceback for each chord that fails
_LONGER_THAN_INTAKE_MAY_HOLD = 18


class CeleryVictim(faults.Victim):
    def start(self):
        self.broker = self.cleanup.enter_context(Redis(port=free_port()))
        self.project_env = {"SHOP_REDIS": f"redis://127.0.0.1:{self.broker.port}/0", "SHOP_FOLDER": str(self.folder)}
        self.project_env |= {"PYTHONPATH": str(_PROJECT), "PYTHONDONTWRITEBYTECODE": "1"}
        self.caught_holding = 0
        super().start()
        states = self.broker.client.pubsub()
        states.psubscribe(**{"celery-task-meta-*": self._note_state})
        watcher = states.run_in_thread(0.1, daemon=True)
        self.cleanup.callback(lambda: (watcher.stop(), watcher.join()))

    def worker_flags(self, name):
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

    def work_left(self):
        [(jobs,)] = self.query("SELECT count(*) FROM jobs_job WHERE ended_at IS NULL OR is_unsettled")
        return jobs + self.broker.client.llen("celery") + self.broker.client.hlen("unacked")

    def _note_state(self, message):
        """The backend publishes each state that it stores, which is how a waiting `.get()` hears of it."""
        meta = json.loads(message["data"])
        with self.ledger.open("a") as ledger:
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
    with victim.ledger.open() as ledger:
        ledger.seek(0, os.SEEK_END)
        while not line.search(ledger.read()) and time.monotonic() < end:
            time.sleep(0.002)
    faults.kill_worker(victim, name, dice)


_LOSING_A_WORKER = (kill_worker_in_a_hook, faults.kill_worker, faults.freeze_worker, faults.cut_off_worker)
_LOSING_A_WORKER += (faults.slow_link,)
FAULTS = {parts: own for parts, own in faults.FAULTS.items() if parts != ("web",)}
FAULTS[faults.WORKERS] += (kill_intake, kill_intake, freeze_intake, *[kill_worker_in_a_hook] * 3)


def run_celery_storm(seed, number, tasks, fault_count, only=None) -> Verdict:
    dice = random.Random(number)
    flows = celery_flows.draw_flows(dice, tasks)
    deck, lock = deal(dice, FAULTS, fault_count, bool(seed.postgres), only), threading.Lock()
    with CeleryVictim(seed, sabotage=False) as victim:
        victim.api.patch("policies/global/", {"values": POLICY | celery_flows.POLICY})

        def send(position):
            """Its share of the flows, while the fault of the same number lasts."""
            for first in range(_SLICES):
                with lock:
                    sender.stdin.writelines(
                        f"{json.dumps(flow)}\n" for flow in flows[position::fault_count][first::_SLICES]
                    )
                    sender.stdin.flush()
                time.sleep(0.1)

        try:
            with victim.caller("send") as sender:
                strikes = strike_all(victim, deck, send)
            assert sender.returncode == 0
            await_calm(victim.work_left)
            losses = [strike for strike in strikes if strike.fault in _LOSING_A_WORKER]
            verdict = celery_verdict.judge(victim, flows, len(strikes), losses)
        finally:
            keep_logs(victim, _OWN_FRAME)
    verdict.broken["processes left"] += processes_of(victim, "SHOP_FOLDER")
    return verdict.without_kept_promises()
