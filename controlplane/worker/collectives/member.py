"""One rank's side of its group's collectives. The operation lives here, so it outlasts a caller's timeout."""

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
    input: RankInput
    output: RankOutput | None = None


class Member:
    def __init__(self, post: GroupChannel, group: Membership, join: Callable[[], Answer | None]) -> None:
        self.group, self.news, self.progress = group, GroupStatus(), Progress()
        self.has_called = False
        self._post, self._join = post, join
        self._changed = threading.Condition()
        self.flight: PendingOperation | None = None
        self._broken = ""
        self._hub = Hub(post, group, lambda: self.news.gone) if group.rank == 0 else None
        # Its own thread sends, so that a poll returns at once even while Redis or the scheduler is away.
        self._sender = ThreadPoolExecutor(1, thread_name_prefix="collective")
        self._has_joined = self._has_left = False

    # From the program

    def begin(self, operation: Operation, data: bytes) -> PendingOperation:
        """Start the operation or, if it is the one in flight, carry on with it."""
        with self._changed:
            if self.flight is None:
                self._raise_if_broken(None)
                self.flight = PendingOperation(RankInput(self.group.rank, self._completed + 1, operation, data))
                if not self.has_called:
                    self.has_called = True
                    self._sender.submit(self._connect)
                self._sender.submit(self._send, self.flight.input)
            elif (self.flight.input.operation, self.flight.input.data) != (operation, data):
                unfinished = self.flight.input.operation
                other = "the same with other values" if unfinished == operation else str(operation)
                raise Failed("mismatch", f"{unfinished} is not finished, so {other} is refused. Repeat or resume it.")
            return self.flight

    def in_flight(self) -> PendingOperation:
        if (flight := self.flight) is None:
            raise Failed("refused", "There is no operation to resume.")
        return flight

    def wait(self, flight: PendingOperation, timeout: float | None, caller_is_there: Callable[[], bool]) -> RankOutput:
        with self._changed:
            self._changed.wait_for(lambda: flight.output or self._why_broken(flight.input), timeout)
            if flight.output is None:
                self._raise_if_broken(flight.input)
                raise Failed("timeout", f"{flight.input.operation} is not finished. Repeat or resume it.")
            if self.flight is flight and caller_is_there():  # one that was interrupted can still resume
                self.flight = None
        if flight.output.error:
            raise Failed(flight.output.error, flight.output.message)
        return flight.output

    # From the scheduler and the runner

    def hear(self, news: GroupStatus) -> None:
        with self._changed:
            self.news = GroupStatus(self.news.gone | news.gone, self.news.is_broken or news.is_broken)
            self._changed.notify_all()

    def release(self, why: str) -> None:
        """Fail the blocked calls, and all later ones."""
        with self._changed:
            self._broken = self._why_broken(None) or why
            self._changed.notify_all()

    def serve_the_rest(self, stop: threading.Event) -> None:
        """Rank 0 is not done until every rank has the last output, which only its hub could send again."""
        if self._hub and self._has_joined:
            self._hub.close_when_all_are_served()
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

    def _raise_if_broken(self, pending: RankInput | None) -> None:
        if why := self._why_broken(pending):
            self._broken, self.flight = why, None
            raise Failed("broken", why)

    def _why_broken(self, pending: RankInput | None) -> str:
        gone = self.news.gone
        if self._broken:
            return self._broken
        if self.news.is_broken:
            return f"The group is broken; gone: {format_ranks(gone)}." if gone else "The group is starting again."
        if pending and (absent := [rank for rank, reached in gone.items() if self._lacks(pending, rank, reached)]):
            return f"{pending.operation} cannot finish: {format_ranks(absent)} exited without joining it."
        return ""

    def _lacks(self, pending: RankInput, rank: int, reached: Progress) -> bool:
        """One that left after this very operation has done its part."""
        if DRIVER in (rank, self.group.rank):
            return pending.operation.involves_driver and reached.with_driver <= self.progress.with_driver
        return reached.operations < pending.number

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
                self._post.to_hub(message)

    def _listen(self) -> None:
        while not self._has_left:
            try:
                message = self._post.for_rank(self.group.rank, _TICK)
                # While the hub has not read what it was sent, asking again would only pile up.
                if (reply := self._reply_to(message)) and (message or not self._post.hub_has_unread()):
                    self._post.to_hub(reply)
            except RedisError:
                time.sleep(_TICK)

    def _reply_to(self, message: ToRank | None) -> ToHub | None:
        with self._changed:
            flight = self.flight if self.flight and not self.flight.output else None
            if isinstance(message, HubClosing) and message.number <= self._completed:
                return OutputReceived(self.group.rank)
            if flight is None or (message and message.number != flight.input.number):
                return None
            if isinstance(message, RankOutput):
                flight.output, self.progress = message, Progress(message.number, message.with_driver)
                self._changed.notify_all()
                return None
            return (
                flight.input
                if isinstance(message, ResendInput)
                else AwaitingOutput(self.group.rank, flight.input.number)
            )
