"""Keeps functions' processes between attempts, and ends those that are idle, outdated or in the way."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from controlplane.wire.messages import Assignment, AttemptLimits
from controlplane.worker.clock import clock
from controlplane.worker.executors.functions.process import FunctionProcess, Interpreter, ProcessKey
from controlplane.worker.executors.host import Host

logger = logging.getLogger(__name__)

_IDLE_BESIDES_SLOTS = 32
_CHECK_EVERY = 0.5
_EXIT_TIME = 2.0
_POLL = 0.01


@dataclass(slots=True, eq=False)
class Family:
    """The processes that have one key."""

    key: ProcessKey
    idle: list[FunctionProcess] = field(default_factory=list)  # the most recently used last
    template: Interpreter | None = None
    can_fork: bool = False  # it has a template, and that has not failed
    attempts: int = 0  # that have joined it
    ending: int = 0  # its processes that are being ended
    is_outdated: bool = False
    first_import: threading.Event | None = None  # set when it has ended; its process may become the template
    is_ready_on_import: bool = False  # its import prints what the app's `ready` waits for

    @property
    def needs_template(self) -> bool:
        """A template reaps its forks, so it must outlive them."""
        return bool(self.attempts or self.idle or self.ending)


_Unused = tuple[Family, FunctionProcess]


class ProcessPool:
    def __init__(self, host: Host) -> None:
        self.host, self._lock = host, threading.Lock()
        self.slots = host.offer.slots
        self._current: dict[ProcessKey, Family] = {}
        self._families: set[Family] = set()  # the outdated ones too
        self._ending, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._end_unwanted, name="process-pool", daemon=True)
        self._thread.start()

    # For attempts

    def join(self, assignment: Assignment) -> Family:
        """The family whose processes suit the attempt. It must `leave` again."""
        key = self._key(assignment)
        with self._lock:
            if (family := self._current.get(key)) is None:
                self._outdate(lambda other: other.app == key.app and other.version < key.version)
                self._families.add(family := self._current.setdefault(key, Family(key)))
            family.attempts += 1
        self.make_room(assignment, family)
        return family

    def take_idle(self, family: Family, assignment: Assignment) -> FunctionProcess | None:
        while process := self._pop_idle(family):
            if process.make_ready() and not is_used_up(process, assignment.terms, assignment.memory):
                return process
            _end([(family, process)])
        return None

    def fork(self, family: Family) -> FunctionProcess | None:
        if family.can_fork and (template := family.template):
            if fork := template.fork(self.host.directory.new_marker()):
                return fork
            family.can_fork = False
            template.kill_alone()
            self.outdate(family)
        return None

    def claim_import(self, family: Family) -> bool:
        """Whether the caller is to import. If not, it should wait for `first_import`, and then look again."""
        with self._lock:
            if family.first_import is None:
                family.first_import = threading.Event()
                return True
            return family.first_import.is_set() and not family.can_fork

    def start_interpreter(self, family: Family, assignment: Assignment) -> Interpreter:
        return Interpreter(self.host, family.key, self.host.environment(assignment), self.host.directory.new_marker())

    def keep_as_template(self, family: Family, interpreter: Interpreter) -> bool:
        with self._lock:
            if family.template is None:
                family.template, family.can_fork = interpreter, True
            return family.template is interpreter

    def leave(self, family: Family, process: FunctionProcess | None, idle_timeout: float) -> None:
        """`process` is the attempt's, if it can serve another."""
        now = clock()
        with self._lock:
            for kept in filter(None, (process, family.template)):
                kept.idle_since, kept.idle_until = now, now + idle_timeout
            family.idle += [process] if process else []
            family.attempts -= 1

    def make_room(self, assignment: Assignment, own: Family | None = None) -> None:
        """Before an attempt, end other families' idle processes that may hold its GPUs or the memory that it needs."""
        if gpus := set(assignment.gpus):
            with self._ending:  # one of them may be on its way out already
                self._end_all(lambda unused: [(f, p) for f, p in unused if f is not own and gpus & set(f.key.gpus)])
        if assignment.memory or (own and not own.first_import):
            most = (self.host.offer.memory - assignment.memory) / 2
            self._end_all(lambda unused: _beyond(most, [(f, p) for f, p in unused if f is not own]))

    # For the worker

    def renew(self, app: str | None = None) -> None:
        """Every later attempt, of this app or of any, gets a process that has imported its code afresh."""
        with self._lock:
            self._outdate(lambda key: app in (None, key.app))

    def outdate(self, family: Family) -> None:
        with self._lock:
            self._outdate(lambda key: self._current[key] is family)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._end_all(list)

    def _key(self, assignment: Assignment) -> ProcessKey:
        call, cwd = assignment.function, self.host.folder(assignment)
        assert call
        try:
            folder_id = (status := cwd.stat()).st_dev, status.st_ino
        except (OSError, ValueError):
            folder_id = 0, 0  # the start of its interpreter will say what is wrong
        env = tuple(assignment.env.items()), tuple(assignment.pass_env)
        runs = tuple(assignment.argv or ("function", call.target))
        view = self.host.view(assignment) if self.host.sandboxes else None
        return ProcessKey(call.app, call.version, runs, call.python, cwd, folder_id, env, tuple(assignment.gpus), view)

    def _pop_idle(self, family: Family) -> FunctionProcess | None:
        with self._lock:
            return family.idle.pop() if family.idle else None

    def _outdate(self, is_affected: Callable[[ProcessKey], bool]) -> None:
        for key in list(filter(is_affected, self._current)):
            self._current.pop(key).is_outdated = True

    def _end_unwanted(self) -> None:
        while not self._closing.wait(_CHECK_EVERY):
            try:
                with self._ending:
                    self._end_all(self._unwanted)
            except Exception:
                logger.exception("Idle processes could not be ended.")

    def _unwanted(self, unused: list[_Unused]) -> list[_Unused]:
        surplus, now = len(unused) - self.slots - _IDLE_BESIDES_SLOTS, clock()
        for _, process in unused:
            process.discard_output()  # or a thread of its import could block on a full pipe
        return [
            (family, process)
            for position, (family, process) in enumerate(unused)
            if position < surplus or family.is_outdated or process.idle_until <= now
        ]

    def _end_all(self, choose: Callable[[list[_Unused]], list[_Unused]]) -> None:
        """In rounds, since a template is unused only once its forks have ended."""
        while chosen := self._take_unused(choose):
            _end(chosen)
            with self._lock:
                for family, _ in chosen:
                    family.ending -= 1

    def _take_unused(self, choose: Callable[[list[_Unused]], list[_Unused]]) -> list[_Unused]:
        """`choose` gets them with the least recently used first."""
        with self._lock:
            empty = {family for family in self._families if not (family.needs_template or family.template)}
            self._outdate(lambda key: self._current[key] in empty)
            self._families -= empty
            unused = [(family, process) for family in self._families for process in family.idle]
            unused += [(f, f.template) for f in self._families if f.template and not f.needs_template]
            chosen = choose(sorted(unused, key=lambda pair: pair[1].idle_since))
            for family, process in chosen:
                family.ending += 1
                if process is family.template:
                    family.template, family.can_fork, family.first_import = None, False, None
                else:
                    family.idle.remove(process)
            return chosen


def is_used_up(process: FunctionProcess, terms: AttemptLimits, attempt_memory: int) -> bool:
    """Also if it would pass the attempt's memory by growing as it last did: a leak is not that attempt's fault."""
    return (
        process.attempts >= (terms.max_attempts or float("inf"))
        or process.memory > (terms.max_memory or float("inf"))
        or process.memory + process.growth > (attempt_memory or float("inf"))
    )


def _beyond(most: float, unused: list[_Unused]) -> list[_Unused]:
    """The oldest, which must go for the rest to hold at most so much memory."""
    counted = set()
    for position, (family, process) in reversed(list(enumerate(unused))):
        most -= max(0, process.memory - process.shared_memory) + (0 if family in counted else process.shared_memory)
        counted.add(family)
        if most < 0:
            return unused[: position + 1]
    return []


def _end(processes: Sequence[_Unused]) -> None:
    """They may run their exit handlers, for a short while."""
    for _, process in processes:
        process.connection.ask_to_exit()
    deadline = clock() + _EXIT_TIME
    for _, process in processes:
        while process.poll() is None and clock() < deadline:
            process.discard_output()
            time.sleep(_POLL)
        process.tree.kill()
        process.wait()
        process.close()
