"""Workflows of empty functions: what a step costs, in a short run and a long one."""

from datetime import datetime
from typing import Any

from bench.functions import warm
from tests.support.cluster import Cluster, Seed
from tests.support.waiting import until

_SIZES = (100, 1000)


def chain(size: int) -> list[dict[str, Any]]:
    return [{"name": f"s{n}", "app": "work", "after": [f"s{n - 1}"] if n else []} for n in range(size)]


def fan(size: int) -> list[dict[str, Any]]:
    """All but the last run side by side, and the last follows them all."""
    side_by_side = [{"name": f"s{n}", "app": "work"} for n in range(size - 1)]
    return [*side_by_side, {"name": "last", "app": "work", "after": [step["name"] for step in side_by_side]}]


def step_times(seed: Seed) -> dict[str, float]:
    """In ms: the time from a run's start to its end, over its steps."""
    with warm(seed, "empty") as cluster:
        return {
            f"{shape.__name__} of {size:,}": _seconds(cluster, f"{shape.__name__}{size}", shape(size)) / size * 1000
            for shape in (chain, fan)
            for size in _SIZES
        }


def _seconds(cluster: Cluster, name: str, steps: list[dict[str, Any]]) -> float:
    cluster.api.post("workflows/", {"name": name, "steps": steps})
    path = f"runs/{cluster.api.post(f'workflows/{name}/runs/')['id']}/"
    run = until(lambda: (found := cluster.api.get(f"{path}?wait=50s"))["ended_at"] and found, name, 600)
    assert run["counts"]["succeeded"] == len(steps)
    return (datetime.fromisoformat(run["ended_at"]) - datetime.fromisoformat(run["created_at"])).total_seconds()
