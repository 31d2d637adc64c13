"""One scheduler leads. Its epoch is checked in each of its transactions, so a deposed one cannot write."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

import psutil
from django.conf import settings
from django.db import transaction

from apps.common.statements import fetch, on_postgresql
from apps.workers.models import Lease

_ROW = 1
_LEAST_PATIENCE = 3


class LeadershipLost(Exception):
    pass


class LeaderElection:
    def __init__(self) -> None:
        self.epoch: int | None = None
        self._term = timedelta(seconds=settings.WORKER_TIMEOUT / 3)
        self.patience = max(self._term.total_seconds(), _LEAST_PATIENCE)  # seconds between two statements
        self._renewed_at: datetime | None = None
        self._is_first_try = True

    def hold(self, now: datetime) -> bool:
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

    @contextmanager
    def fenced(self) -> Iterator[None]:
        with transaction.atomic():
            # The lock makes a successor wait until this transaction has ended.
            if self.epoch is None or not self._lock(self.epoch):
                self.epoch = None
                raise LeadershipLost
            yield

    def _lock(self, epoch: int) -> bool:
        held = "FROM scheduler_lease WHERE id = %s AND epoch = %s"
        if not on_postgresql():
            return bool(fetch(f"SELECT 1 {held}", [_ROW, epoch]))
        # A leader that freezes here would keep its successor waiting for ever, so the server cuts it off.
        patience = f"{self.patience * 1000:.0f}"
        setting = "set_config('idle_in_transaction_session_timeout', %s, true)"
        # Else the planner scans tables that have grown faster than they are analysed.
        setting += ", set_config('random_page_cost', '1', true), set_config('cpu_tuple_cost', '0.1', true)"
        return bool(fetch(f"SELECT {setting} {held} FOR UPDATE", [patience, _ROW, epoch]))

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
