"""The hub, which combines the inputs of a group's collective operations and sends each rank the output.

Rank 0's worker runs it. It keeps inputs and outputs in memory, so Redis may lose any message.
"""

import threading
import time
from collections.abc import Callable, Collection

from redis import RedisError

from controlplane.core.collectives import operations
from controlplane.core.scheduling.lanes import DRIVER
from controlplane.wire.messages import Membership
from controlplane.wire.peers import (
    GroupChannel,
    HubClosing,
    OutputReceived,
    RankInput,
    RankOutput,
    ResendInput,
    ToHub,
    ToRank,
)

_TICK = 0.25


class Hub:
    def __init__(self, channel: GroupChannel, group: Membership, gone: Callable[[], Collection[int]]) -> None:
        self._channel, self._size, self._gone = channel, group.size, gone
        self._operations = self._with_driver = 0
        self._inputs: dict[int, RankInput] = {}
        self._last: dict[int, RankOutput] = {}  # no rank can be two operations behind
        self._confirmed = {0}
        self._closing = False
        self.closed = threading.Event()

    def serve(self) -> None:
        asked_at = 0.0
        while not self.closed.is_set():
            try:
                if message := self._channel.for_hub(_TICK):
                    self._channel.to_ranks(self._handle(message))
                if self._closing and not self._unconfirmed():
                    self.closed.set()
                elif self._closing and time.monotonic() - asked_at > _TICK:
                    asked_at = time.monotonic()
                    self._channel.to_ranks((rank, HubClosing(self._last[rank].number)) for rank in self._unconfirmed())
            except RedisError:
                time.sleep(_TICK)

    def close_when_delivered(self) -> None:
        self._closing = True

    def _unconfirmed(self) -> set[int]:
        return set(self._last) - self._confirmed - set(self._gone())

    def _handle(self, message: ToHub) -> list[tuple[int, ToRank]]:
        rank = message.rank
        if isinstance(message, OutputReceived):
            self._confirmed.add(rank)
            return []
        completed = self._with_driver if rank == DRIVER else self._operations
        if message.number <= completed:
            return [(rank, self._last[rank])] if message.number == completed else []
        self._confirmed.add(rank)
        if not isinstance(message, RankInput):
            return [] if rank in self._inputs else [(rank, ResendInput(message.number))]
        self._inputs[rank] = message
        return self._complete() if len(self._inputs) - (DRIVER in self._inputs) == self._size else []

    def _complete(self) -> list[tuple[int, ToRank]]:
        ranks = list(range(self._size))
        operation = self._inputs[0].operation
        if all(self._inputs[rank].operation.involves_driver for rank in ranks):
            if DRIVER not in self._inputs:
                return []
            ranks.append(DRIVER)
            self._with_driver += 1
        self._operations += 1
        inputs = {rank: self._inputs.pop(rank) for rank in ranks}
        data, error, message = b"", "", ""
        try:
            operations.check_agreement({rank: given.operation for rank, given in inputs.items()})
            data = operations.combine(operation, {rank: given.data for rank, given in inputs.items()})
        except operations.Failed as failure:
            error, message = failure.kind, str(failure)
        for rank, given in inputs.items():
            receives = operation.kind != "reduce" or rank == operation.root
            self._last[rank] = RankOutput(given.number, self._with_driver, data if receives else b"", error, message)
        self._confirmed = (self._confirmed - set(ranks)) | {0}
        return [(rank, self._last[rank]) for rank in ranks]
