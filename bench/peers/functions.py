"""The function that BENCH_FUNCTION names, as the peers' task. One small write says when each run began and ended."""

import importlib
import os
import time

_work = importlib.import_module(os.environ["BENCH_FUNCTION"]).work
_stamps = os.open(os.environ["BENCH_STAMPS"], os.O_WRONLY | os.O_APPEND)


def call(pause: float = 0) -> object:
    began = time.time()
    if pause:
        time.sleep(pause)
    result = _work()
    os.write(_stamps, f"{began:.6f} {time.time():.6f}\n".encode())
    return result
