"""The group members that run on this worker, so that the scheduler's group status can reach them."""

import threading
from collections.abc import Callable, Mapping

from controlplane.wire.channel import Channel
from controlplane.wire.messages import Answer, GroupStatus, Membership
from controlplane.wire.peers import GroupChannel
from controlplane.worker.collectives.member import Member


class MemberRegistry:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._running: set[Member] = set()
        self._lock = threading.Lock()

    def register(self, group: Membership, join: Callable[[], Answer | None]) -> Member:
        member = Member(GroupChannel(self._channel, group.rendezvous), group, join)
        with self._lock:
            self._running.add(member)
        return member

    def unregister(self, member: Member) -> None:
        with self._lock:
            self._running.remove(member)
        member.leave()

    def update_status(self, status: Mapping[str, GroupStatus]) -> None:
        with self._lock:
            for member in self._running:
                if member.group.rendezvous in status:
                    member.update_status(status[member.group.rendezvous])
