"""What can go wrong. Each fault holds the part that it breaks, and mends it before it returns."""

import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import redis

from controlplane.wire.channel import LARGE_LOGS, LOGS, STATISTICS, UPDATES, orders_queue
from tests.support.cluster import Cluster
from tests.support.failover import Failover
from tests.support.relay import Relay
from tests.support.waiting import until

TIMEOUT = 4
WORKERS = ("a", "b", "c")
SCHEDULERS = ("scheduler", "standby")
_OUTLASTING = TIMEOUT + 2


class Victim(Cluster):
    def __init__(self, seed, workers, sabotage):
        super().__init__(seed, f"{TIMEOUT}s")
        self.workers = workers
        self.sabotage = {"WITHOUT_DUPLICATE_CHECK": "1"} if sabotage else {}

    def new_redis(self):
        return Failover()

    def start(self):
        super().start()
        self.start_scheduler("standby")
        self.links = {name: Relay(self.folder / f"{name}.sock", self.redis.socket) for name in self.workers}
        for name, link in self.links.items():
            self.cleanup.callback(link.close)
            self.start_worker(name)
        for name in self.workers:
            self.await_worker(name)

    def worker_flags(self, name):
        """And its own variables."""
        return ["worker", "--name", name, "--slots", "6"], {}

    def start_worker(self, name):
        flags, env = self.worker_flags(name)
        env = self.worker_env | env | self.sabotage | {"MULLIGAN_REDIS_URL": f"unix://{self.folder}/{name}.sock"}
        starts = self.count_in_log(name, "serves")
        self.spawn(name, [sys.executable, "-P", str(Path(__file__).with_name("worker.py")), *flags], env)
        until(lambda: self.count_in_log(name, "serves") > starts, f"worker {name}", 120)

    def restart_web_if_exited(self):
        """As a service manager would: web exits if it starts while the database is down."""
        if self.processes["web"].poll() is not None:
            self.start_web()

    def count_in_log(self, name, text):
        return self.output_of(name).count(text) if (self.folder / f"{name}.log").exists() else 0

    def home(self, name):
        return self.folder / "workers" / "workers" / name

    def incarnation(self, name):
        return (self.home(name) / "incarnations").read_text().split()[-1]

    def leader(self):
        pids = {self.processes[name].pid: name for name in SCHEDULERS}
        return until(lambda: pids.get(self.query("SELECT pid FROM scheduler_lease")[0][0]), "a leader", 120)


def _freeze(processes, seconds):
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    for process in processes:
        process.send_signal(signal.SIGCONT)


def kill_worker(victim, name, dice):
    victim.kill(name)
    time.sleep(dice.choice([0, 0, _OUTLASTING]))
    victim.start_worker(name)


def freeze_worker(victim, name, dice):
    _freeze([victim.processes[name]], dice.choice([1, _OUTLASTING, _OUTLASTING]))


def cut_off_worker(victim, name, dice):
    victim.links[name].is_cut = True
    time.sleep(dice.choice([1, _OUTLASTING, _OUTLASTING]))
    victim.links[name].is_cut = False


def slow_link(victim, name, dice):
    victim.links[name].rate = dice.choice([1, 4, 20]) * 10**6 / 8
    time.sleep(_OUTLASTING)
    victim.links[name].rate = None


def move_clock(victim, name, dice):
    victim.processes[name].send_signal(signal.SIGUSR2)


def renew_processes(victim, name, dice):
    for _ in range(5):
        victim.processes[name].send_signal(signal.SIGHUP)
        time.sleep(dice.random() / 3)


def fill_spool(victim, name, dice):
    """Each file that the worker is about to write leads to /dev/full."""
    [(last,)] = victim.query(f"SELECT last_assignment FROM workers_worker WHERE name = '{name}'")
    paths = [victim.home(name) / "spool" / f"{victim.incarnation(name)}-{last + n:012}" for n in range(1, 300)]
    for path in paths:
        with suppress(FileExistsError):
            path.symlink_to("/dev/full")
    time.sleep(2)
    for path in filter(Path.is_symlink, paths):
        path.unlink(missing_ok=True)


def kill_leader(victim, _, dice):
    victim.kill(name := victim.leader())
    victim.start_scheduler(name)


def freeze_leader(victim, _, dice):
    _freeze([victim.processes[victim.leader()]], dice.choice([1, _OUTLASTING]))


def kill_web(victim, _, dice):
    family = psutil.Process(victim.processes["web"].pid).children()
    victim.kill("web")
    until(lambda: not any(map(_is_running, family)), "the port to be free")
    victim.start_web()
    until(lambda: victim.restart_web_if_exited() or victim.is_ready(), "web", 120)


def _is_running(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    return False


def freeze_web(victim, _, dice):
    web = psutil.Process(victim.processes["web"].pid)
    _freeze([web, *web.children()], 2)


def restart_redis(victim, _, dice, down_for=0):
    victim.redis.stop()
    time.sleep(down_for)
    victim.redis.start()


def stop_redis_for_long(victim, _, dice):
    restart_redis(victim, _, dice, _OUTLASTING)


def flush_redis(victim, _, dice):
    for _ in range(5):
        victim.redis.client.flushall()
        time.sleep(dice.random() / 3)


def freeze_redis(victim, _, dice):
    _freeze([victim.redis.process], dice.choice([1, _OUTLASTING]))


def fail_over(victim, _, dice):
    """The old primary keeps its clients. For a moment the address still leads to it."""
    victim.redis.swap_roles()
    time.sleep(dice.choice([0, 1]))
    victim.redis.move_address()


def _meddle(victim, copies, held_back=False):
    """As one more reader of the lists it gets some of the messages, and passes each on that many times."""
    keys = [UPDATES, LOGS, LARGE_LOGS, STATISTICS]
    keys += [orders_queue(name, victim.incarnation(name)) for name in victim.workers]
    taken, end = [], time.monotonic() + 2.5
    with suppress(redis.RedisError):
        while time.monotonic() < end:
            if found := victim.redis.client.blpop(keys := keys[1:] + keys[:1], 0.1):
                taken.append(found)
                if copies and not held_back:
                    victim.redis.client.rpush(*found)
                    time.sleep(0.005)  # or it would only take the same one again
        for found in reversed(taken * (copies - (not held_back))):
            victim.redis.client.rpush(*found)


def drop_messages(victim, _, dice):
    _meddle(victim, 0)


def repeat_messages(victim, _, dice):
    _meddle(victim, 2)


def reorder_messages(victim, _, dice):
    _meddle(victim, 1, held_back=True)


def restart_postgresql(victim, _, dice):
    victim.seed.postgres.stop()
    time.sleep(dice.choice([0, _OUTLASTING]))
    victim.seed.postgres.serve()


# By the parts from which each chooses its target.
FAULTS = {
    WORKERS: (kill_worker, freeze_worker, cut_off_worker, slow_link, move_clock, renew_processes, fill_spool),
    ("leader",): (kill_leader, freeze_leader),
    ("web",): (kill_web, freeze_web),
    ("redis",): (
        *(restart_redis, stop_redis_for_long, flush_redis, freeze_redis, fail_over),
        *(drop_messages, repeat_messages, reorder_messages),
    ),
    ("postgresql",): (restart_postgresql,),
}
