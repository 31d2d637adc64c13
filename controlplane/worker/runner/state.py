"""The settings of a process that one call must not pass on to the next."""

import os
import signal
import sys
from contextlib import suppress

from .environment import Environment

_OUTPUTS = (1, 2)


class ProcessState:
    """The environment, folder, umask, output streams and SIGTERM handler as the import left them."""

    def __init__(self) -> None:
        self.environment, self._cwd = Environment(), os.open(os.curdir, os.O_RDONLY)
        os.umask(umask := os.umask(0o077))
        self._umask = umask
        self._streams = sys.stdout, sys.stderr
        self._descriptors = [os.dup(number) for number in _OUTPUTS]
        self._on_sigterm = signal.getsignal(signal.SIGTERM)

    def restore(self) -> bool:
        """Returns False if the call has done what cannot be undone."""
        for stream in {sys.stdout, sys.stderr, *self._streams}:
            with suppress(Exception):  # it may be closed, or be anything at all
                stream.flush()
        sys.stdout, sys.stderr = self._streams
        for number, saved in zip(_OUTPUTS, self._descriptors, strict=True):
            os.dup2(saved, number)
        os.fchdir(self._cwd)
        os.umask(self._umask)
        signal.alarm(0)
        if self._on_sigterm not in (None, signal.getsignal(signal.SIGTERM)):
            signal.signal(signal.SIGTERM, self._on_sigterm)
        self.environment.restore()
        return not any(getattr(stream, "closed", False) for stream in self._streams)
