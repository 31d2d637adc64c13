"""Tells the two meanings of SIGHUP apart: a request to reload, and a terminal that has been closed."""

import os
import signal


class Terminal:
    """Make it before a handler for SIGHUP is installed."""

    def __init__(self) -> None:
        self._is_needed = _has_terminal() and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN  # as under nohup

    def has_closed(self) -> bool:
        return self._is_needed and not _has_terminal()


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
