"""Elects one scheduler as the leader, through a lease row in the database."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

import psutil
from django.conf import settings
from django.db import transaction

from apps.jobs.sql.locks import lock_lease
from apps.workers.models import Lease

_ROW = 1
_LEAST_IDLE_TIMEOUT = 3


class LeadershipLost(Exception):
    """This scheduler does not hold the lease, and must not write."""


class Fence:
    """Lets transactions begin only during one term of a leader."""

    is_for_housekeeper = False

    def __init__(self, epoch: int | None = None) -> None:
        self.epoch = epoch
        self._term = timedelta(seconds=settings.WORKER_TIMEOUT / 3)
        self.idle_timeout = max(self._term.total_seconds(), _LEAST_IDLE_TIMEOUT)  # seconds between two statements

    @contextmanager
    def fenced(self) -> Iterator[None]:
        with transaction.atomic():
            # The lock makes a successor wait until this transaction has ended.
            if self.epoch is None or not lock_lease(_ROW, self.epoch, self.idle_timeout, self.is_for_housekeeper):
                self.epoch = None
                raise LeadershipLost
            yield


class HousekeeperFence(Fence):
    is_for_housekeeper = True


class LeaderElection(Fence):
    """Takes, renews and releases the lease. Each new leader raises its epoch, which fences off the earlier one."""

    def __init__(self) -> None:
        super().__init__()
        self._renewed_at: datetime | None = None
        self._is_first_try = True

    def acquire(self, now: datetime) -> bool:
        """Take or renew the lease. Returns whether this scheduler leads."""
        if self.epoch is None:
            self._take(now)
        elif self._renewed_at is None or abs(now - self._renewed_at) > self._term / 4:
            if not Lease.objects.filter(id=_ROW, epoch=self.epoch).update(expires_at=now + self._term):
                self.epoch = None
            self._renewed_at = now
        return self.epoch is not None

    def release(self) -> None:
        if self.epoch is not None:
            Lease.objects.filter(id=_ROW, epoch=self.epoch).update(expires_at=None)
            self.epoch = None

    def _take(self, now: datetime) -> None:
        lease, _ = Lease.objects.get_or_create(id=_ROW)
        host = socket.gethostname()
        # Only at the start: between containers that share a host name, the look at the process could be wrong.
        holder_died = self._is_first_try and lease.host == host and not psutil.pid_exists(lease.pid)
        self._is_first_try = False
        if lease.expires_at is None or lease.expires_at <= now or holder_died:
            unchanged = Lease.objects.filter(id=_ROW, epoch=lease.epoch, expires_at=lease.expires_at)
            if unchanged.update(epoch=lease.epoch + 1, host=host, pid=os.getpid(), expires_at=now + self._term):
                self.epoch, self._renewed_at = lease.epoch + 1, now
