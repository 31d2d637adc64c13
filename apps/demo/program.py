"""The demo's programs. Each does a little real work, and fails in its own typical way."""

import json
import os
import random
import sys
import time

from mulligan import current_task


def _finish(**result: object) -> None:
    current_task().set_result(result)


def fetch(source: str) -> None:
    """A dependency that is often down for a moment: a local retry cures it."""
    print(f"Connecting to {source}", flush=True)
    if random.random() < 0.12:
        print(f"429 Too Many Requests from {source}; retry after {random.randint(1, 9)} s", file=sys.stderr)
        sys.exit(75)
    for page in range(1, 5):
        time.sleep(random.uniform(0.2, 0.6))
        if random.random() < 0.08:
            sys.exit(f"ConnectionResetError: {source} closed the connection on page {page}")
        print(f"Fetched page {page} of 4", flush=True)
    _finish(pages=4)


def resize(image: str, width: str) -> None:
    """One worker has a broken library: only a re-put cures it."""
    print(f"Reading {image}", flush=True)
    time.sleep(0.2)
    if os.environ["MULLIGAN_WORKER"].endswith("1"):
        sys.exit("error while loading shared libraries: libwebp.so.7: cannot open shared object file")
    time.sleep(random.uniform(0.3, 1))
    print(f"Wrote {image} at {width} px")
    _finish(width=int(width))


def simulate(samples: str) -> None:
    """Estimates pi. A large run fails outside the big queue: a re-put to that queue cures it."""
    count = int(samples)
    hits = 0
    for tenth in range(1, 11):
        hits += sum(random.random() ** 2 + random.random() ** 2 <= 1 for _ in range(count // 10))
        print(f"{tenth * 10:3}%  pi is about {4 * hits / (count // 10 * tenth):.4f}", flush=True)
        time.sleep(0.3)
        if tenth == 4 and count > 200_000 and not os.environ["MULLIGAN_QUEUE"].endswith("big"):
            sys.exit(f"MemoryError: {count:,} samples do not fit in this queue's share")
    _finish(pi=4 * hits / count)


def plan() -> None:
    """A driver: it adds a task for each source as it finds it."""
    for source in ("orders", "stock", "prices"):
        print(f"Found {source}", flush=True)
        current_task().add({"source": source}, key=source)
        time.sleep(1)


def serve() -> None:
    """A service with a slow leak: it dies now and then, and is restarted."""
    for minute in range(random.randint(2, 5)):
        print(f"Served {random.randint(900, 1500)} requests in period {minute + 1}", flush=True)
        time.sleep(20)
    sys.exit("OSError: [Errno 24] Too many open files")


def fit() -> None:
    """A group that finds a mean by gradient descent. One member's first start fails, and it is replaced."""
    task, mean = current_task(), 0.0
    time.sleep(0.5)
    if task.rank == 1 and task.attempt == 1:
        sys.exit("RuntimeError: the device is not ready")
    samples = [random.gauss(3, 1) for _ in range(1000)]
    for step in range(1, 13):
        error, count = task.allreduce([sum(sample - mean for sample in samples), len(samples)])
        mean += error / count / 2
        print(f"Step {step}: the mean is about {mean:.4f}", flush=True)
        time.sleep(0.25)
    _finish(mean=mean)


def extract(day: str) -> None:
    """Lists a day's files of orders, for the later steps of a workflow."""
    time.sleep(1)
    files = [f"{day}/orders-{number:02}.csv" for number in range(8)]
    print(f"Found {len(files)} files", flush=True)
    _finish(files=files)


def load(counts: str, currencies: str) -> None:
    """It fails on a currency that it has no rate for. Add one to the app's environment, and retry the run."""
    known = os.environ["RATES"].split(",")
    time.sleep(1)
    for currency in json.loads(currencies):
        if currency not in known:
            sys.exit(f"LookupError: no exchange rate for {currency}; add it to RATES in the app's environment")
    _finish(rows=sum(json.loads(counts)))


def page(reason: str) -> None:
    """Stands in for a call to whoever is on duty."""
    print(f"The nightly load did not finish. {reason}")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
