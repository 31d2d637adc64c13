"""Notices that jobs and runs are over, by Redis pub/sub. They only save time, so any of them may be lost."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

from redis import TimeoutError as RedisTimeout

from controlplane.wire.connection import SOCKET_TIMEOUT, connect
from controlplane.wire.url import read


@dataclass(frozen=True, slots=True)
class RunId:
    id: int

    def __str__(self) -> str:
        return f"run:{self.id}"


Subject = int | RunId  # a bare id is a job's


class EndNotices:
    def __init__(self, url: str) -> None:
        self._redis = connect(url)
        self._channel = f"mulligan:ends:{read(url).options.get('db', 0)}"  # all of a server's databases share channels

    def publish(self, ended: Iterable[Subject]) -> None:
        self._redis.publish(self._channel, " ".join(map(str, ended)))

    def listen(self) -> Iterator[list[Subject]]:
        """The ids in each notice, after an empty list for the subscription. Raises RedisError when it is cut off."""
        with closing(self._redis.pubsub()) as subscription:
            subscription.subscribe(self._channel)
            is_answer_due = True
            while True:
                message = subscription.get_message(timeout=SOCKET_TIMEOUT)
                if message is None and is_answer_due:
                    raise RedisTimeout("Redis does not answer.")
                if is_answer_due := message is None:
                    subscription.ping()  # or a dead link would pass for a quiet one
                elif message["type"] == "subscribe":
                    yield []
                elif message["type"] == "message":
                    yield list(_subjects(message["data"]))


def _subjects(notice: bytes) -> Iterator[Subject]:
    for word in notice.split():
        if (number := word.removeprefix(b"run:")).isdigit():
            yield int(number) if number == word else RunId(int(number))
