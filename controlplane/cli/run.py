"""`mulligan run`: submit a command, and follow its output across retries."""

import signal
import sys
import time
import uuid
from pathlib import Path
from typing import Any, BinaryIO

from controlplane.cli.items import read_pairs
from controlplane.client.rest import Api, Refused, Unreachable, find_login
from controlplane.core.faults import Invalid
from controlplane.core.values import unstorable

_POLL = 0.1
_EXPLAIN_AFTER = 1.5
_FINISHED = ("succeeded", "failed", "cancelled")


def run(command: list[str], retries: int | None, reputs: int | None, queue: str | None, pairs: list[str]) -> int:
    policy: dict[str, Any] = read_pairs(pairs, "--policy", "backoff.base=5s")
    policy |= {key: n for key, n in (("retry.local", retries), ("retry.reput", reputs)) if n is not None}
    job = {"command": command, "cwd": str(Path.cwd()), "queue": queue, "policy": policy}
    job["name"] = Path(command[0]).name[:200]
    if faults := list(unstorable(job)):
        raise Invalid(*faults)
    api = Api(find_login())
    try:
        submitted = api.request("POST", "jobs/run/", json=job, headers={"Idempotency-Key": str(uuid.uuid4())}).json()
        _say(f"job {submitted['id']}: {api.url}/jobs/{submitted['id']}/")
        return _Follower(api, submitted["id"]).follow()
    except Unreachable as error:
        _say(str(error))
        return 4
    except Refused as error:
        _say(str(error))
        return 3 if error.status in (401, 403) else 2


def _say(message: str) -> None:
    print(f"mulligan: {message}", file=sys.stderr, flush=True)


class _Follower:
    def __init__(self, api: Api, job_id: int) -> None:
        self._api = api
        self._job = f"jobs/{job_id}/"
        self._streams: dict[str, BinaryIO] = {"stdout": sys.stdout.buffer, "stderr": sys.stderr.buffer}
        self._offsets: dict[tuple[int, str], int] = {}
        self._attempts_shown = 0
        self._events_shown = 0
        self._interrupted = False
        self._reason, self._reason_since = "", 0.0

    def follow(self) -> int:
        signal.signal(signal.SIGINT, self._interrupt)
        reachable = True
        while True:
            try:
                if (status := self._look()) is not None:
                    return status
                reachable = True
            except Unreachable:
                if reachable:
                    _say("The server does not answer. The job goes on; waiting for the server.")
                reachable = False
            except BrokenPipeError:  # as in `mulligan run ... | head`
                self._streams.clear()
                self._interrupted = True
            time.sleep(_POLL)

    def _interrupt(self, signum: int, frame: object) -> None:
        self._interrupted = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C leaves at once

    def _look(self) -> int | None:
        """Show what is new. Returns the exit status once there is no more to come."""
        job = self._api.get(self._job)
        if self._interrupted and job["state"] not in _FINISHED:
            try:
                self._api.request("POST", f"{self._job}cancel/")
            except Refused as error:
                if error.status != 409:  # it has just ended by itself
                    raise
        # Events are read before attempts, so none speaks of output that has not been shown.
        events = self._api.all(f"{self._job}events/")
        caught_up = True
        for attempt in self._api.all(f"{self._job}attempts/")[self._attempts_shown :]:
            self._show_events(events, before=attempt["number"])
            caught_up = all([self._show_log(attempt["id"], stream) for stream in self._streams])  # noqa: C419
            if not caught_up:
                return None
            self._attempts_shown += 1
        self._show_events(events, before=self._attempts_shown + 1)
        if job["state"] in _FINISHED:
            return 0 if job["state"] == "succeeded" else 1
        self._explain_wait(job)
        return None

    def _show_log(self, attempt: int, stream: str) -> bool:
        query = {"stream": stream, "offset": self._offsets.get((attempt, stream), 0)}
        response = self._api.request("GET", f"attempts/{attempt}/log/", params=query)
        self._offsets[attempt, stream] = int(response.headers["X-Log-Next-Offset"])
        self._streams[stream].write(response.content)
        self._streams[stream].flush()
        return response.headers["X-Log-Complete"] == "true"

    def _show_events(self, events: list[Any], before: int) -> None:
        for event in events[self._events_shown :]:
            if event["data"].get("attempt", 0) >= before:
                return
            self._events_shown += 1
            if event["kind"] != "submitted":
                _say(event["message"])

    def _explain_wait(self, job: dict[str, Any]) -> None:
        code = job["reason"]["code"] if job["state"] == "pending" else ""
        if code != self._reason and code != "scheduling_backoff":
            self._reason, self._reason_since = code, time.monotonic()
        elif code and time.monotonic() - self._reason_since > _EXPLAIN_AFTER:
            _say(job["reason"]["message"])
            self._reason_since = float("inf")
