"""The demo's programs. Each does a little real work, and fails in its own typical way."""

import json
import os
import random
import sys
import time
from pathlib import Path


def _finish(**result: object) -> None:
    Path(os.environ["MULLIGAN_RESULT_FILE"]).write_text(json.dumps(result))


def fetch(source: str) -> None:
    """A dependency that is often down for a moment: a local retry cures it."""
    print(f"Connecting to {source}", flush=True)
    for page in range(1, 5):
        time.sleep(random.uniform(0.2, 0.6))
        if random.random() < 0.2:
            sys.exit(f"ConnectionResetError: {source} closed the connection on page {page}")
        print(f"Fetched page {page} of 4", flush=True)
    _finish(pages=4)


def resize(image: str, width: str) -> None:
    """One worker has a broken library: only a re-put cures it."""
    print(f"Reading {image}", flush=True)
    time.sleep(random.uniform(0.5, 1.5))
    if os.environ["MULLIGAN_WORKER"].endswith("1"):
        sys.exit("error while loading shared libraries: libwebp.so.7: cannot open shared object file")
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


def report(day: str) -> None:
    """A bug that no retry cures."""
    print(f"Summing the sales of {day}", flush=True)
    time.sleep(1)
    totals = {"north": 1200, "south": 900}
    print(totals["west"])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
