import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TRUE = ["/bin/true"]
JOBS = 10_000
LATENCY_SAMPLES, LATENCY_PAUSE = 25, 0.17
_POSTS, _CALLERS = 100, 4


def stamping(file: Path) -> list[str]:
    """A program that notes when it started."""
    file.write_text("")
    return ["sh", "-c", f"date +%s.%N >> {file}"]


def stamps_in(file: Path) -> list[float]:
    return [float(word) for word in file.read_text().split()]


def post_rate(url: str, token: str = "") -> float:
    def call(count: int) -> None:
        server = http.client.HTTPConnection(url.removeprefix("http://"))
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        for _ in range(count):
            server.request("POST", "/api/v1/jobs/", json.dumps({"app": "true"}).encode(), headers)
            answer = server.getresponse()
            assert (answer.read(), answer.status)[1] == 201
        server.close()

    with ThreadPoolExecutor(_CALLERS) as callers:
        list(callers.map(call, [5] * _CALLERS))
        began = time.monotonic()
        list(callers.map(call, [_POSTS] * _CALLERS))
    return _POSTS * _CALLERS / (time.monotonic() - began)
