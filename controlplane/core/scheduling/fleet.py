"""The workers, as placement sees them: what each offers and what it has left."""

from collections.abc import Collection, Iterable

from msgspec import Struct

from controlplane.core.parsing import names
from controlplane.core.scheduling.lanes import Lane
from controlplane.core.scheduling.needs import Needs
from controlplane.core.scheduling.sandboxes import SandboxRules

# By the kind of project: the label that tells projects apart, since their tasks and queues may have the same names.
PROJECT_LABELS = {"celery": "celery.broker", "django": "django.project"}


class Offer(Struct, frozen=True):
    """The queues, labels and resources that a worker announces when it starts."""

    host: str
    slots: int
    queues: tuple[str, ...] = ()  # none means all
    labels: dict[str, str] = {}
    secrets: tuple[str, ...] = ()
    cpus: float = 0
    memory: int = 0
    gpus: tuple[str, ...] = ()
    takes_ahead: bool = False
    runs: tuple[str, ...] = ()  # the kinds of app that it runs besides commands
    tasks: frozenset[str] | None = None  # those that its project declares; a project's worker runs nothing else
    sandbox: bool = False  # it runs everything in one

    def serves(self, queue: str) -> bool:
        if self.tasks is not None:  # a dot in a Celery queue's name means nothing to Celery's workers
            return queue in self.queues
        return not self.queues or any(names.within(queue, served) for served in self.queues)

    def fits(self, needs: Needs) -> bool:
        """Whether the worker could run this when idle. A pass asks it for every worker and lane, so it is lean."""
        if (needs.runs and needs.runs not in self.runs) or (self.tasks is not None and needs.task not in self.tasks):
            return False
        for name, value in needs.labels:
            if self.labels.get(name) != value:
                return False
        if needs.secrets and not all(name in self.secrets for name in needs.secrets):
            return False
        return not (needs.cpus or needs.memory or needs.gpus) or self.room().covers(needs)

    def room(self) -> "Room":
        return Room(self.slots, self.cpus, self.memory, self.gpus)


class Room(Struct, frozen=True):
    """An amount of slots, CPUs, memory and GPUs on one worker."""

    slots: int
    cpus: float
    memory: int
    gpus: tuple[str, ...]

    def covers(self, needs: Needs, besides: Needs = Needs()) -> bool:  # noqa: B008 (frozen)
        """Whether `needs` can be met and leave `besides` untouched. Only what is asked for counts."""
        return (
            (not needs.cpus or round(needs.cpus + besides.cpus, 6) <= self.cpus)
            and (not needs.memory or needs.memory + besides.memory <= self.memory)
            and (not needs.gpus or needs.gpus + besides.gpus <= len(self.gpus))
        )

    def less(self, cpus: float, memory: int, gpus: Collection[str], count: int = 1) -> "Room":
        """The room after so many more attempts."""
        devices = tuple(device for device in self.gpus if device not in gpus) if gpus else self.gpus
        left = round(self.cpus - cpus * count, 6) if cpus else self.cpus
        return Room(self.slots - count, left, self.memory - memory * count, devices)

    def holds(self, needs: Needs) -> int:
        """How many such attempts there is room for."""
        pairs = ((needs.cpus, self.cpus), (needs.memory, self.memory), (needs.gpus, len(self.gpus)))
        return max(0, min([self.slots, *(int((free + 1e-6) // asked) for asked, free in pairs if asked)]))

    def after(self, needs: Needs) -> "Room":
        return self.less(needs.cpus, needs.memory, self.gpus[: needs.gpus])

    def shortfall(self, needs: Needs) -> float:
        """The largest share of a need that is not free."""
        pairs = ((needs.cpus, self.cpus), (needs.memory, self.memory), (needs.gpus, len(self.gpus)))
        return max((1 - free / asked for asked, free in pairs if asked), default=0)


class Hold(Struct, frozen=True):
    """Room on one worker that is kept for the first task of a lane, which smaller tasks would starve."""

    lane: str
    queue: str
    job: int
    needs: Needs
    priority: int
    since: float
    is_for_group: bool = False  # only a record, for reasons: a group's claim is worked out anew in each plan

    def yields_to(self, lane: Lane, priority: int) -> bool:
        """Whether such a task may use the held room. Priorities compare only within a queue."""
        return lane.queue == self.queue and priority > self.priority


class Node(Struct, frozen=True):
    """A worker that is online."""

    name: str
    offer: Offer
    free: Room
    unavailable: str = ""  # why it takes no work now, to follow "is": "draining"
    hold: Hold | None = None
    is_expected: bool = False  # it is only silent, and will soon be back or lost
    quarantined_for: frozenset[str] = frozenset()  # the apps for which it is quarantined
    ahead: int = 0  # how many of the slots in `free` are only places in its line
    barred_by: SandboxRules | None = None  # if it has no sandbox, and some policy has a say on that

    def could_run(self, lane: Lane) -> bool:
        return self.suits(lane) and not (self.barred_by and self.why_barred(lane))

    def why_barred(self, lane: Lane) -> str:
        """The setting that calls for a sandbox, if the worker has none."""
        return self.barred_by.of(lane.app, lane.queue, lane.needs.first_queue).why if self.barred_by else ""

    def suits(self, lane: Lane) -> bool:
        return self.offer.serves(lane.queue) and self.offer.fits(lane.needs) and lane.host in ("", self.offer.host)


def capable(nodes: Iterable[Node], lane: Lane) -> list[Node]:
    """The workers that take work, and would take this lane's if they were idle."""
    return [node for node in nodes if not node.unavailable and node.could_run(lane)]


def not_quarantined(nodes: list[Node], lane: Lane) -> list[Node]:
    """The workers that are not quarantined for this lane's app, or all of them if none is left."""
    return [node for node in nodes if lane.app not in node.quarantined_for] or nodes


def candidates_for(nodes: Iterable[Node], lane: Lane) -> list[Node]:
    """The workers that a retry's decision leaves open. One that is expected back is waited for."""
    counted_on = not_quarantined(
        [node for node in nodes if (node.is_expected or not node.unavailable) and node.could_run(lane)], lane
    )
    home = [node for node in counted_on if node.name == lane.stay_on]
    others = [node for node in counted_on if node.name != lane.leave]
    return home or others or (counted_on if lane.may_return else [])
