import os
import subprocess
import time


def run(argv: list[str]) -> None:
    """The peers' task. One small write for each run says when it began and ended."""
    began = time.time()
    subprocess.run(argv, check=True)
    _stamp(began)


def empty(pause: float = 0) -> None:
    began = time.time()
    if pause:
        time.sleep(pause)
    _stamp(began)


def _stamp(began: float) -> None:
    stamps = os.open(os.environ["BENCH_STAMPS"], os.O_WRONLY | os.O_APPEND)
    os.write(stamps, f"{began:.6f} {time.time():.6f}\n".encode())
    os.close(stamps)
