"""A bounded stream of jobs and runs: a few at once, then one every few seconds for about a quarter of an hour."""

import logging
import random
import time
from datetime import timedelta
from typing import Any

from django.http import Http404
from django.utils import timezone

from apps.demo.catalog import demo_actor
from apps.demo.workflow import NIGHTLY
from apps.jobs.services.submission import submit
from apps.workflows.services import runs
from controlplane.core.parsing.errors import Conflict, Invalid

logger = logging.getLogger(__name__)

_JOBS = 200
_AT_ONCE = 10
_PAUSE = 4.5
_RUNS_AFTER = (10, 11, 13, 15, *range(30, _JOBS, 20))  # these jobs
_FAILING_RUN = 1


def _job(number: int) -> dict[str, Any]:
    day = f"{timezone.now() - timedelta(days=number):%Y-%m-%d}"
    fetch = {"app": "demo-fetch", "params": {"source": random.choice(["orders", "stock", "prices"])}}
    resize = {"app": "demo-resize", "params": {"image": f"photo-{number:04}.webp"}}
    simulate = {"app": "demo-simulate", "params": {"samples": random.choice([50_000, 100_000])}}
    large = {"app": "demo-simulate", "name": "large simulation", "params": {"samples": 500_000}}
    report = {"app": "demo-report", "name": f"sales {day}", "params": {"day": day}}
    if number == 5:
        return simulate | {"name": "wants a GPU", "requires": {"labels": {"gpu": "a100"}}}
    if number == 6:
        return report | {"policy": {"backoff.base": "10m", "backoff.max": "1h", "backoff.jitter": "equal"}}
    if number == 7:
        return {"app": "demo-serve", "name": "web", "service": {"replicas": 1}, "policy": {"limits.deadline": "1h"}}
    photos = [{"image": f"album-{number}/photo-{photo:02}.webp"} for photo in range(24)]
    many: dict[int, dict[str, Any]] = {
        10: {"app": "demo-fit", "name": "fit the mean", "group": {"size": 2}},
        8: {"app": "demo-resize", "name": f"album {number}", "array": {"items": photos, "max_running": 4}},
        9: {"app": "demo-fetch", "name": "all sources", "array": {"open": True}, "driver": {"app": "demo-plan"}},
    }
    if number % 30 in many:
        return many[number % 30]
    index: dict[str, Any] = {"app": "demo-index"}
    rota = [resize, large, index, report, resize, fetch, simulate, fetch, resize, fetch]
    return rota[number % len(rota)]


def _run(position: int) -> dict[str, Any]:
    day = f"{timezone.now() - timedelta(days=len(_RUNS_AFTER) - position):%Y-%m-%d}"
    return {"params": {"day": day, "markets": ["de", "ch" if position == _FAILING_RUN else "us"]}}


def trickle() -> None:
    actor = demo_actor()
    for number in range(_JOBS):
        try:
            submit(actor, _job(number) | {"tags": ["demo"]})
            if number in _RUNS_AFTER:
                runs.start(actor, NIGHTLY["name"], _run(_RUNS_AFTER.index(number)))
        except (Invalid, Conflict, Http404) as refusal:  # the visitor has closed, locked or deleted something
            logger.info("A demo job was refused: %s", refusal)
        if number >= _AT_ONCE:
            time.sleep(_PAUSE)
    logger.info("The demo has submitted its %s jobs.", _JOBS)
