from apps.queues.models import Queue
from controlplane.core.parsing.errors import BadValue, quote, suggest


class QueueNames:
    """Checks that queues exist, asking the database once for each name."""

    def __init__(self) -> None:
        self._problems: dict[str, str] = {}

    def check(self, name: str) -> None:
        if name not in self._problems:
            self._problems[name] = ""
            if not Queue.objects.filter(name=name).exists():
                # A bulk call may name thousands, and a suggestion is slow to find.
                known = Queue.objects.values_list("name", flat=True)[:1000] if len(self._problems) < 50 else ()
                self._problems[name] = f"There is no queue {quote(name)}.{suggest(name, known)}"
        if self._problems[name]:
            raise BadValue(self._problems[name])
