"""One rank's side of its group's collective operations."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from redis import RedisError

from controlplane.core.collectives.operations import Failed, Operation, format_ranks
from controlplane.core.scheduling.lanes import DRIVER
from controlplane.wire.messages import Answer, GroupStatus, Membership, Progress
from controlplane.wire.peers import (
    AwaitingOutput,
    GroupChannel,
    HubClosing,
    OutputReceived,
    RankInput,
    RankOutput,
    ResendInput,
    ToHub,
    ToRank,
)
from controlplane.worker.collectives.hub import Hub

_TICK = 0.25


@dataclass(slots=True)
class PendingOperation:
    """The operation in progress. The worker keeps it, so the program can resume it after a timeout."""

    input: RankInput
    output: RankOutput | None = None


class Member:
    """Sends a rank's input to the hub, and waits for the output or for the group to break."""

    def __init__(self, channel: GroupChannel, group: Membership, join: Callable[[], Answer | None]) -> None:
        self.group, self.status, self.progress = group, GroupStatus(), Progress()
        self.has_called = False
        self._channel, self._join = channel, join
        self._changed = threading.Condition()
        self.pending: PendingOperation | None = None
        self._broken = ""
        self._hub = Hub(channel, group, lambda: self.status.gone) if group.rank == 0 else None
        # Its own thread sends, so that a poll returns at once even while Redis or the scheduler is away.
        self._sender = ThreadPoolExecutor(1, thread_name_prefix="collective")
        self._has_joined = self._has_left = False

    # From the program

    def begin(self, operation: Operation, data: bytes) -> PendingOperation:
        """Start the operation or, if it is the one in flight, carry on with it."""
        with self._changed:
            if self.pending is None:
                self._raise_if_broken(None)
                self.pending = PendingOperation(RankInput(self.group.rank, self._completed + 1, operation, data))
                if not self.has_called:
                    self.has_called = True
                    self._sender.submit(self._connect)
                self._sender.submit(self._send, self.pending.input)
            elif (self.pending.input.operation, self.pending.input.data) != (operation, data):
                unfinished = self.pending.input.operation
                other = "the same with other values" if unfinished == operation else str(operation)
                raise Failed("mismatch", f"{unfinished} is not finished, so {other} is refused. Repeat or resume it.")
            return self.pending

    def in_flight(self) -> PendingOperation:
        if (pending := self.pending) is None:
            raise Failed("refused", "There is no operation to resume.")
        return pending

    def wait(self, pending: PendingOperation, timeout: float | None, caller_is_there: Callable[[], bool]) -> RankOutput:
        with self._changed:
            self._changed.wait_for(lambda: pending.output or self._why_broken(pending.input), timeout)
            if pending.output is None:
                self._raise_if_broken(pending.input)
                raise Failed("timeout", f"{pending.input.operation} is not finished. Repeat or resume it.")
            if self.pending is pending and caller_is_there():  # one that was interrupted can still resume
                self.pending = None
        if pending.output.error:
            raise Failed(pending.output.error, pending.output.message)
        return pending.output

    # From the scheduler and the executor

    def update_status(self, status: GroupStatus) -> None:
        with self._changed:
            self.status = GroupStatus(self.status.gone | status.gone, self.status.is_broken or status.is_broken)
            self._changed.notify_all()

    def release(self, why: str) -> None:
        """Fail the blocked calls, and all later ones."""
        with self._changed:
            self._broken = self._why_broken(None) or why
            self._changed.notify_all()

    def wait_for_hub(self, stop: threading.Event) -> None:
        """On rank 0, block until every rank has the last output, since only this hub could send it again."""
        if self._hub and self._has_joined:
            self._hub.close_when_delivered()
            while not (self._hub.closed.wait(0.02) or stop.is_set()):
                pass

    def leave(self) -> None:
        self.release("This attempt has ended.")
        self._has_left = True
        self._sender.shutdown(wait=False, cancel_futures=True)
        if self._hub:
            self._hub.closed.set()

    @property
    def _completed(self) -> int:
        return self.progress.with_driver if self.group.rank == DRIVER else self.progress.operations

    def _raise_if_broken(self, sent: RankInput | None) -> None:
        if why := self._why_broken(sent):
            self._broken, self.pending = why, None
            raise Failed("broken", why)

    def _why_broken(self, sent: RankInput | None) -> str:
        gone = self.status.gone
        if self._broken:
            return self._broken
        if self.status.is_broken:
            return f"The group is broken; gone: {format_ranks(gone)}." if gone else "The group is starting again."
        if sent and (absent := [rank for rank, reached in gone.items() if self._lacks(sent, rank, reached)]):
            return f"{sent.operation} cannot finish: {format_ranks(absent)} exited without joining it."
        return ""

    def _lacks(self, sent: RankInput, rank: int, reached: Progress) -> bool:
        """One that left after this very operation has done its part."""
        if DRIVER in (rank, self.group.rank):
            return sent.operation.involves_driver and reached.with_driver <= self.progress.with_driver
        return reached.operations < sent.number

    # With the hub

    def _connect(self) -> None:
        answer = self._join()
        if answer is None or answer.refusal:
            self.release(answer.refusal if answer else "This attempt has ended.")
            return
        self._has_joined = True
        for serve in (self._listen, *([self._hub.serve] if self._hub else [])):
            threading.Thread(target=serve, name="collective", daemon=True).start()

    def _send(self, message: ToHub) -> None:
        if self._has_joined:
            with suppress(RedisError):  # `_listen` finds out what the hub lacks
                self._channel.to_hub(message)

    def _listen(self) -> None:
        while not self._has_left:
            try:
                message = self._channel.for_rank(self.group.rank, _TICK)
                # While the hub has not read what it was sent, asking again would only pile up.
                if (reply := self._reply_to(message)) and (message or not self._channel.hub_has_unread()):
                    self._channel.to_hub(reply)
            except RedisError:
                time.sleep(_TICK)

    def _reply_to(self, message: ToRank | None) -> ToHub | None:
        with self._changed:
            pending = self.pending if self.pending and not self.pending.output else None
            if isinstance(message, HubClosing) and message.number <= self._completed:
                return OutputReceived(self.group.rank)
            if pending is None or (message and message.number != pending.input.number):
                return None
            if isinstance(message, RankOutput):
                pending.output, self.progress = message, Progress(message.number, message.with_driver)
                self._changed.notify_all()
                return None
            return (
                pending.input
                if isinstance(message, ResendInput)
                else AwaitingOutput(self.group.rank, pending.input.number)
            )
