"""Reading the runs of workflows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from mulligan import calls
from mulligan.errors import ClientError, Refused
from mulligan.types import Run

if TYPE_CHECKING:
    from mulligan.client import Client


@contextmanager
def needing_newer_server(feature: str = "Workflows") -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if refusal.status != 404 or not str(refusal).startswith("There is no route"):
            raise
        route = str(refusal).partition('". ')[0].removesuffix('".')
        raise Refused(404, f'{route}". {feature} need a server newer than 0.1.0.', refusal.errors) from None


def each(client: Client, path: str, **query: Any) -> Iterator[Any]:
    with needing_newer_server():
        yield from client.api.each(path, **query)


def step_result(client: Client, run: Run, name: str) -> Any:
    steps = {step["name"]: step for step in run["steps"]}
    if name not in steps:
        raise ClientError(f"Run {run['id']} has no step {name!r}. Its steps are {', '.join(list(steps)[:20])}.")
    step = steps[name]
    if step["job"] and step["state"] in ("failed", "cancelled"):
        raise calls.failure(client, client.job(step["job"]))
    if not step["job"] or step["state"] != "succeeded":
        raise ClientError(
            f"Step {name} of run {run['id']} has no result: its state is {step['state']}. {step['reason']['message']}"
        )
    if not step["result_omitted"]:
        return step["result"]
    job = client.job(step["job"])
    results = [calls.result_of(job["id"], task) for task in client.tasks(job["id"]) if task["index"] >= 0]
    return results[0] if job["kind"] == "single" else results
