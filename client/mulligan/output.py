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
        self._sizes: dict[str, int] = {}
        self._has_more = False

    def new_parts(self) -> Iterator[OutputPart]:
        """What has arrived since the last call. It ends even while the program goes on writing."""
        yield from self._read_page()
        known = self._sizes
        while self._has_more and not self._has_reached(known):
            yield from self._read_page()

    def all_parts(self) -> Iterator[OutputPart]:
        """All that the program is known to have written by now. What is still on its way is waited for."""
        yield from self._read_page()
        known = self._sizes
        while not self._has_reached(known):
            yield from next(filter(None, poll(self._read_page, None, "")))

    def _read_page(self) -> list[OutputPart]:
        page = self._api.request("GET", self._path, params=self._query).json()
        self._query["after"], self._sizes = page["next"], page["sizes"]
        self.complete, self._has_more = page["complete"], page["has_more"]
        parts = list(map(_part, page["parts"]))
        for part in parts:
            self._reached[part.stream] = part.offset + len(part.data) + part.dropped
        return parts

    def _has_reached(self, sizes: dict[str, int]) -> bool:
        return all(offset >= sizes[stream] for stream, offset in self._reached.items())


def _part(given: dict[str, Any]) -> OutputPart:
    data = b64decode(given["base64"]) if given["base64"] else given["text"].encode()
    return OutputPart(given["stream"], data, given["offset"], given["line"], given["dropped"])
