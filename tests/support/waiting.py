import time

import psutil


def until(condition, what="the condition", seconds=30):
    """The first true value that `condition` gives. The limit is for a hang; it measures nothing."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"Gave up waiting for {what}."
        time.sleep(min(0.05 + waited / 4, 0.4))  # asking costs the server time that the awaited work needs
    return value


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def freeze(pid):
    """SIGSTOP alone is not enough: until one thread has taken the signal, the others go on."""
    (process := psutil.Process(pid)).suspend()
    until(lambda: process.status() == psutil.STATUS_STOPPED, "the process to stop")
