"""The messages between a group's ranks and its hub, which rank 0's worker runs.

Each side keeps its messages until the operation is over, so Redis may lose any. The tags are the wire format.
"""

from collections.abc import Iterable
from itertools import islice

import msgspec
from msgspec import Struct

from controlplane.core.collectives.operations import Operation
from controlplane.wire.channel import Channel

_LIFETIME = 600
_BATCH_SIZE = 16


class RankInput(Struct, tag="Input"):
    """A rank's input. Members number all operations; the driver numbers those that it takes part in."""

    rank: int
    number: int
    operation: Operation
    data: bytes


class AwaitingOutput(Struct, tag="Waiting"):
    rank: int
    number: int


class OutputReceived(Struct, tag="Satisfied"):
    """The rank has the output of the last operation."""

    rank: int


class RankOutput(Struct, tag="Output"):
    number: int
    with_driver: int
    data: bytes = b""
    error: str = ""
    message: str = ""


class ResendInput(Struct, tag="SendAgain"):
    number: int


class HubClosing(Struct, tag="Closing"):
    number: int


ToHub = RankInput | AwaitingOutput | OutputReceived
ToRank = RankOutput | ResendInput | HubClosing

_for_hub, _for_rank = msgspec.msgpack.Decoder(ToHub), msgspec.msgpack.Decoder(ToRank)


class GroupChannel:
    """The Redis lists that carry the messages of one generation of one group."""

    def __init__(self, channel: Channel, rendezvous: str) -> None:
        self._channel, self._prefix = channel, f"mulligan:group:{rendezvous}:"

    def to_hub(self, message: ToHub) -> None:
        self._channel.push([(f"{self._prefix}hub", msgspec.msgpack.encode(message))], _LIFETIME)

    def to_ranks(self, messages: Iterable[tuple[int, ToRank]]) -> None:
        entries = ((f"{self._prefix}{rank}", msgspec.msgpack.encode(message)) for rank, message in messages)
        while some := list(islice(entries, _BATCH_SIZE)):  # each is a copy of the output
            self._channel.push(some, _LIFETIME)

    def hub_has_unread(self) -> bool:
        return self._channel.unread(f"{self._prefix}hub") > 0

    def for_hub(self, wait: float) -> ToHub | None:
        payload = self._channel.pop(f"{self._prefix}hub", wait)
        return _for_hub.decode(payload) if payload else None

    def for_rank(self, rank: int, wait: float) -> ToRank | None:
        payload = self._channel.pop(f"{self._prefix}{rank}", wait)
        return _for_rank.decode(payload) if payload else None
