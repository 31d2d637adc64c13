"""A view's side of `?wait=`. The view never waits: it asks the gateway to run it again when there is an answer."""

import time
from dataclasses import dataclass

from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request

from controlplane.core.parsing import units
from controlplane.core.parsing.errors import BadValue, FieldErrors, quote
from controlplane.wire.ends import Subject

LONGEST_WAIT = 60
META_KEY = "mulligan.long_poll"
PARAMETER = OpenApiParameter(
    "wait",
    str,
    description=f"A duration up to {LONGEST_WAIT}s, such as 30s. The answer comes once the job or run has ended "
    "and is not stopping, or else after this time. It may come sooner, so check the state.",
)


@dataclass(slots=True)
class LongPoll:
    """What the gateway keeps of a request between the runs of its view."""

    until: float | None = None  # on the monotonic clock; None until the view has read `wait`
    job: int | None = None  # this and `run`: what the request has made
    run: int | None = None
    awaited: Subject | None = None
    status: int = 200  # of the answer, when it comes
    is_held: bool = False  # the view's last response is only a stand-in

    @property
    def has_time(self) -> bool:
        return time.monotonic() < (self.until or 0)

    def hold(self, awaited: Subject) -> bool:
        """Have the request wait for this job or run. Returns False if the view must answer now."""
        self.awaited, self.is_held = awaited, self.has_time
        return self.is_held

    def stop_waiting(self) -> None:
        self.until = 0


def of(request: Request) -> LongPoll:
    """Under WSGI there is no gateway, and a wait would hold a thread, so the answer comes at once."""
    errors = FieldErrors()
    with errors.at("wait"):
        seconds = units.duration(given := request.query_params.get("wait", 0))
        if seconds > LONGEST_WAIT:
            raise BadValue(f"{quote(given)} is too long. Give {LONGEST_WAIT}s or less, and then ask again.")
    errors.raise_any()
    poll: LongPoll = request.META.get(META_KEY) or LongPoll(until=0)
    if poll.until is None:
        poll.until = time.monotonic() + seconds
    return poll
