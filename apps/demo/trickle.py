"""A bounded stream of jobs: a few at once, then one every few seconds for about a quarter of an hour."""

import logging
import random
import time
from datetime import timedelta
from typing import Any

from django.utils import timezone

from apps.demo.catalog import demo_actor
from apps.jobs.services.submission import submit
from controlplane.core.parsing.errors import Conflict, Invalid

logger = logging.getLogger(__name__)

_JOBS = 200
_AT_ONCE = 10
_PAUSE = 4.5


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


def trickle() -> None:
    actor = demo_actor()
    for number in range(_JOBS):
        try:
            submit(actor, _job(number) | {"tags": ["demo"]})
        except (Invalid, Conflict) as refusal:  # the visitor has closed a queue or locked a key
            logger.info("A demo job was refused: %s", refusal)
        if number >= _AT_ONCE:
            time.sleep(_PAUSE)
    logger.info("The demo has submitted its %s jobs.", _JOBS)
