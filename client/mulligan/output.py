"""Both streams of an attempt's log, in the order in which they came."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from mulligan.polling import poll
from mulligan.rest import Api, route

Stream = Literal["stdout", "stderr"]


class OutputPart(NamedTuple):
    """Bytes that came on one stream, with none of the other between them."""

    stream: Stream
    data: bytes
    offset: int  # in that stream
    line: int | None  # the line of that stream in which it begins; a worker of 0.1.0 does not always say
    dropped: int  # above 0, it has no data, and stands for so many bytes that were not kept


class OutputReader:
    """Remembers how far an attempt's output has been read."""

    def __init__(self, api: Api, attempt: int, stream: str | None = None) -> None:
        self.complete = False  # the attempt has ended, and all has been read
        self._api, self._path = api, route("attempts", attempt, "output")
        self._query = {"stream": stream} if stream else {}
        self._reached = dict.fromkeys([stream] if stream else ["stdout", "stderr"], 0)
        self._first_sizes: dict[str, int] = {}

    def new_parts(self) -> Iterator[OutputPart]:
        """What has arrived since the last call."""
        while True:
            page = self._api.request("GET", self._path, params=self._query).json()
            self._query["after"], self.complete = page["next"], page["complete"]
            self._first_sizes = self._first_sizes or page["sizes"]
            for part in map(_part, page["parts"]):
                self._reached[part.stream] = part.offset + len(part.data) + part.dropped
                yield part
            if not page["has_more"] or (self._has_caught_up() and page["sizes"] != self._first_sizes):
                return

    def all_parts(self) -> Iterator[OutputPart]:
        """All that the program is known to have written by now. What is still on its way is waited for."""
        for parts in poll(self.new_parts, None, ""):
            yield from parts
            if self._has_caught_up():
                return

    def _has_caught_up(self) -> bool:
        return all(offset >= self._first_sizes[stream] for stream, offset in self._reached.items())


def _part(given: dict[str, Any]) -> OutputPart:
    data = b64decode(given["base64"]) if given["base64"] else given["text"].encode()
    return OutputPart(given["stream"], data, given["offset"], given["line"], given["dropped"])
