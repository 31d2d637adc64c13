"""The Celery app, as `celery -A controlplane worker` finds it."""

import logging
import sys

import click
from celery import Celery

from controlplane import config
from controlplane.wire import broker, messages
from controlplane.worker.celery_worker import EXTRA_FLAGS, MulliganWorker

logger = logging.getLogger(__name__)

# No fixups: Celery's would start Django wherever DJANGO_SETTINGS_MODULE is set.
app = Celery("mulligan", fixups=set())
try:
    broker.configure(app, config.redis_url())
except config.ConfigError as error:  # `celery` would print a traceback
    print(error, file=sys.stderr)
    raise SystemExit(2) from None
app.Worker = app.subclass_with_self(MulliganWorker)
app.user_options["worker"].update(
    click.Option(
        [f"--{flag.replace('_', '-')}"],
        multiple=flag in ("label", "pass_env", "mount", "hide"),
        is_flag=flag == "sandbox",
        help="As for `mulligan worker`.",
    )
    for flag in EXTRA_FLAGS
)


@app.task(name=broker.DELIVER)  # type: ignore[untyped-decorator]
def deliver(payload: str) -> None:
    try:
        app.agent.receive(messages.decode(payload, messages.Orders))
    except messages.Unreadable as error:
        logger.warning("%s", error)
