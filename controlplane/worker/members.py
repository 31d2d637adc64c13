"""The members of groups that run on this worker."""

import threading
from collections.abc import Mapping

from controlplane.wire.channel import Channel
from controlplane.wire.messages import GroupStatus, Join
from controlplane.wire.peers import GroupChannel
from controlplane.worker.member import Member
from controlplane.worker.presence import Presence


class Members:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._running: set[Member] = set()
        self._lock = threading.Lock()

    def enrol(self, presence: Presence) -> None:
        if group := presence.assignment.group:
            post = GroupChannel(self._channel, group.rendezvous)
            presence.member = Member(post, group, lambda: presence.reporter.ask(Join(presence.ticket)))
            with self._lock:
                self._running.add(presence.member)

    def dismiss(self, presence: Presence) -> None:
        if presence.member:
            with self._lock:
                self._running.remove(presence.member)
            presence.member.leave()

    def hear(self, news: Mapping[str, GroupStatus]) -> None:
        with self._lock:
            for member in self._running:
                if member.group.rendezvous in news:
                    member.hear(news[member.group.rendezvous])
