"""The agent, which decides which assignments start and what is reported to the scheduler."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from controlplane import __version__
from controlplane.core.outcomes import Outcome
from controlplane.core.scheduling.fleet import Offer
from controlplane.wire.messages import (
    VERSION,
    Ack,
    Answer,
    Assignment,
    AssignmentId,
    AttemptRequest,
    Finished,
    GroupStatus,
    Heartbeat,
    Orders,
    Request,
    Started,
    Update,
    is_large,
)
from controlplane.wire.projects import ProjectRequest, Settlement
from controlplane.worker.clock import clock
from controlplane.worker.directory import WorkerDirectory
from controlplane.worker.interfaces import Executor, never_started
from controlplane.worker.logs.log_queue import LogQueue
from controlplane.worker.protocol.duplicates import DuplicateFilter
from controlplane.worker.protocol.idle_exit import IdleExit
from controlplane.worker.protocol.lease import WorkerLease
from controlplane.worker.protocol.outbox import Outbox
from controlplane.worker.protocol.requests import RequestTracker
from controlplane.worker.protocol.spool import Spool, SpoolRecord
from controlplane.worker.protocol.waiting import WaitingAssignments

logger = logging.getLogger(__name__)

# How long a drained worker waits for the next confirmation. What is left stays on its disk.
_DRAIN_TIMEOUT = 3.0
# A job's output should be there when it shows as finished, so its finish waits for that, but only so long.
_FINISH_HELD_FOR = 1.0
# Most short programs end within this time, so only their finish needs to be sent.
_START_HELD_FOR = 0.05
_BATCH_DELAY = 0.03

_Claimed = tuple[Assignment, threading.Event]  # the event stops it


class Agent:
    """Takes the scheduler's orders, hands assignments to the executor, and collects the updates to send back."""

    def __init__(
        self,
        name: str,
        offer: Offer,
        directory: WorkerDirectory,
        executor: Executor,
        logs: LogQueue,
        *,
        on_lease: Callable[[float], None],
        on_group_status: Callable[[Mapping[str, GroupStatus]], None],
        idle_exit: float | None = None,
    ) -> None:
        """`on_lease` gets each new end of the lease, and `on_group_status` the groups' status by rendezvous."""
        self.name = name
        self.incarnation = directory.incarnation
        self.refusal = ""
        self.heard_at = float("-inf")
        self.wakeup = threading.Event()
        self.offer, self._replaces, self._executor, self.logs = offer, directory.replaces, executor, logs
        self._on_lease, self._on_group_status = on_lease, on_group_status
        self.on_settlement: Callable[[Settlement], None] = lambda settlement: None
        self.on_drain: Callable[[], None] = lambda: None
        self.work_in_hand = 0  # other than attempts, which a drain also waits for
        self._lock = threading.RLock()
        self._pool = ThreadPoolExecutor(offer.slots, thread_name_prefix="attempt")
        self._duplicates, self._lease, self._idle = DuplicateFilter(), WorkerLease(), IdleExit(idle_exit, clock())
        self._outbox, self._requests, self._spool = Outbox(), RequestTracker(), Spool(directory.spool)
        self._waiting = WaitingAssignments()
        self._running: dict[int, threading.Event] = {}
        self._draining = self._is_stopping = False
        self._beat_now = False
        self._short_of_disk = ""
        self._busy_at = clock()
        self._sender_wakes_at = float("inf")
        for record in self._spool.replay():
            for chunk in record.chunks:
                self.logs.add(chunk)
            # Urgent, since a heartbeat tells the scheduler to expect no more reports of the earlier incarnation.
            self._outbox.add(record.report, clock() - (time.time() - record.wall_time), clock(), is_urgent=True)

    # From the scheduler

    def receive(self, orders: Orders) -> None:
        if orders.incarnation != self.incarnation:
            return
        logged = self.logs.confirm(orders.confirmed_chunks)
        for settlement in orders.settlements:
            self.on_settlement(settlement)
        with self._lock:
            self.heard_at = clock()
            self._confirmed(orders, logged)
            self._on_group_status(orders.groups)
            for serial, answer in orders.answers.items():
                self._requests.settle(serial, answer)
            if orders.ack:
                self._acknowledged(orders.ack)
            for number in orders.stops:
                self._stop(number)
            for number in list(self._waiting.ahead) if orders.recall else ():
                self._stop(number)
            self._enqueue(orders.assignments)
            if orders.roll_call:
                self.repeat_everything()
            if orders.refusal:
                self.refusal = orders.refusal
                self.stop_programs()
            self._start_queued()
            if self._draining:
                self.wakeup.set()

    def _confirmed(self, orders: Orders, logged: set[AssignmentId]) -> None:
        for ticket in self._outbox.confirm(orders.confirmed_reports):
            self._spool.drop(ticket)
        if logged:
            self._outbox.release(logged, self.logs.has_unconfirmed)
            self._wake_sender()
        if orders.confirmed_chunks and not self._is_stopping:
            self._busy_at = self.heard_at

    def _enqueue(self, assignments: list[Assignment]) -> None:
        for assignment in assignments:
            if not self._duplicates.claim(assignment.number):
                continue
            self._note_work()
            self._waiting.add(assignment, clock())
            if assignment.is_ahead:  # the sender must wake in time to hand it back
                self.wakeup.set()

    def _acknowledged(self, ack: Ack) -> None:
        was_in_touch = self._lease.in_touch(clock())
        if not self._lease.accept(ack, clock()):
            return
        self._on_lease(self._lease.leased_until)
        self._duplicates.settle(ack.issued, ack.live)
        for number in {*self._waiting, *self._running} - set(ack.live):
            if number <= ack.issued:
                self._stop(number)
        if not was_in_touch and self._lease.in_touch(clock()):
            logger.info("In touch with the scheduler.")
            self._beat_soon()
        # The list also has a group's members that keep their room here, and have not been sent yet.
        if ack.live or self._has_work() or not was_in_touch:
            self._note_work()
        elif self._idle.is_confirmed_by(ack) and not self._draining:
            logger.info("Leaving: it has had no work for as long as --idle-exit allows.")
            self.drain()

    def _has_work(self) -> bool:
        held = self._waiting or self._running or self.work_in_hand
        return bool(held or self._outbox or self.logs.backlog)

    def _note_work(self) -> None:
        if self._idle.note_work(clock()):
            self._beat_soon()

    def _stop(self, number: int) -> None:
        if number in self._running:
            self._running[number].set()
        elif self._waiting.remove(number) or self._duplicates.claim(number):
            self._finish(never_started(AssignmentId(self.incarnation, number)))

    # Running

    def _start_queued(self) -> None:
        while taken := self._take_next():
            self._pool.submit(self._work, taken)

    def _take_next(self) -> _Claimed | None:
        for number in list(self._waiting) if self._draining else ():
            self._stop(number)
        while self._waiting.hand_back_at() <= (now := clock()):
            self._stop(next(iter(self._waiting.ahead)))
        if not (self._waiting and len(self._running) < self.offer.slots and self.is_leased(now)):
            return None
        assignment = self._waiting.pop_next()
        self._running[assignment.number] = stop = threading.Event()
        return assignment, stop

    def _work(self, taken: _Claimed | None) -> None:
        """A thread goes straight on to the next attempt, which is cheaper than waking another."""
        while taken:
            taken = self._attempt(*taken)

    def _attempt(self, assignment: Assignment, stop: threading.Event) -> _Claimed | None:
        try:
            report = self._executor.run(assignment, stop, self)
        except Exception as error:
            logger.exception("The runner failed.")
            ticket = AssignmentId(self.incarnation, assignment.number)
            report = Finished(ticket, Outcome.LAUNCH_ERROR, detail=f"The worker failed: {error!r}")
        with self._lock:
            self._finish(report)
            del self._running[assignment.number]
            taken = self._take_next()
            self._start_queued()
        return taken

    def _finish(self, report: Finished) -> None:
        self._note_work()
        self._requests.abandon(report.ticket)
        self._spool.keep(SpoolRecord(report))
        self._busy_at = now = clock()
        # While enough assignments are prefetched, finishes are batched into fewer messages.
        due_at = now + _BATCH_DELAY * (len(self._waiting.ahead) > self.offer.slots)
        self._outbox.add(report, now, due_at, now + _FINISH_HELD_FOR if self.logs.has_unconfirmed(report.ticket) else 0)
        self._wake_sender()

    def _wake_sender(self) -> None:
        if self._outbox.next_due_at() < self._sender_wakes_at:
            self.wakeup.set()

    def is_leased(self, since: float) -> bool:
        with self._lock:
            return self._lease.is_leased(since, clock())

    def started(self, report: Started, began: float) -> None:
        with self._lock:
            if report.ticket.number in self._running:
                self._outbox.add(report, began, clock() + _START_HELD_FOR)
                self._wake_sender()

    def ask(self, request: Request, patience: float | None = None) -> Answer | None:
        with self._lock:
            if isinstance(request, AttemptRequest) and request.ticket.number not in self._running:
                return None
            pending = self._requests.add(request)
        (self.logs if is_large(request) else self).wakeup.set()
        if not pending.settled.wait(patience):
            with self._lock:
                self._requests.settle(pending.serial, None)
        return pending.answer

    def tell(self, request: ProjectRequest) -> None:
        """It is repeated until it is answered, and nobody waits for that."""
        with self._lock:
            self._requests.add(request)
            self._busy_at = clock()
        (self.logs if is_large(request) else self).wakeup.set()

    # From the machine

    def change_offer(self, offer: Offer) -> None:
        with self._lock:
            self.offer = offer
            self._beat_soon()

    def drain(self) -> None:
        self.on_drain()
        with self._lock:
            self._draining, self._busy_at = True, clock()
            self._start_queued()
            self._beat_soon()

    def stop_programs(self) -> None:
        with self._lock:
            self._is_stopping = True
            self.drain()
            for stop in self._running.values():
                stop.set()

    def close(self) -> None:
        self._executor.close()

    def note_disk(self, shortage: str) -> None:
        with self._lock:
            if bool(shortage) != bool(self._short_of_disk):
                self._beat_soon()
            self._short_of_disk = shortage

    @property
    def drained(self) -> bool:
        with self._lock:
            idle = self._draining and not self._running and (self._is_stopping or not self.work_in_hand)
            return idle and (
                not (self._outbox or self._requests or self.logs.backlog) or clock() > self._busy_at + _DRAIN_TIMEOUT
            )

    # To the scheduler

    def repeat_everything(self) -> None:
        with self._lock:
            self._outbox.repeat()
            self._requests.repeat()
            self.logs.repeat()
            self._beat_soon()

    def _beat_soon(self) -> None:
        self._beat_now = True
        self.wakeup.set()

    def seconds_until_due(self) -> float:
        """The seconds until something is due, if nothing happens first."""
        with self._lock:
            now = clock()
            self._sender_wakes_at = min(
                self._lease.next_beat_at(now), self._outbox.next_due_at(), self._waiting.hand_back_at()
            )
            return max(0, self._sender_wakes_at - now)

    def outgoing(self, leaving: bool = False) -> Update | None:
        with self._lock:
            self._start_queued()
            now, self._sender_wakes_at = clock(), float("inf")
            self._beat_now |= self._idle.is_due(now) and not self._has_work()
            due = leaving or self._beat_now or self._lease.next_beat_at(now) <= now or self._outbox.overdue(now)
            heartbeat = self._heartbeat(now, leaving) if due else None
            reports = self._outbox.take(now, self.heard_at, with_heartbeat=due, is_last=leaving)
            self._requests.note_sent(requests := self._requests.due(self.heard_at, large=False), now)
        if not (heartbeat or reports or requests):
            return None
        return Update(VERSION, self.name, self.incarnation, reports, heartbeat, requests, now)

    def large_requests(self) -> dict[int, Request]:
        with self._lock:
            return self._requests.due(self.heard_at, large=True)

    def note_request_sent(self, serial: int) -> None:
        with self._lock:
            self._requests.note_sent([serial], clock())

    def _heartbeat(self, now: float, leaving: bool) -> Heartbeat:
        self._beat_now = False
        finished = [ticket.number for ticket in self._outbox.finishes() if ticket.incarnation == self.incarnation]
        if self._has_work():
            self._idle.note_work(now)
        self._idle.note_beat(beat := self._lease.beat(now), now)
        return Heartbeat(
            beat=beat,
            release=__version__,
            offer=self.offer,
            holds=[*self._waiting, *self._running, *finished],
            watermark=self._duplicates.watermark,
            expected=sorted(self._duplicates.expected),
            highest=self._duplicates.highest,
            in_touch=self._lease.in_touch(now),
            draining=self._draining or self._idle.is_announced,
            leaving=leaving,
            short_of_disk=self._short_of_disk,
            log_backlog=self.logs.backlog,
            replaces=self._replaces,
        )
