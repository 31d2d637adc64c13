"""Why a due task has not started, in a sentence with the numbers."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from controlplane.core.parsing import names
from controlplane.core.parsing.units import format_count, format_size
from controlplane.core.scheduling import drivers, fleet, queues
from controlplane.core.scheduling.fleet import PROJECT_LABELS, Hold, Node, Offer, Room
from controlplane.core.scheduling.group_requests import GroupRequest
from controlplane.core.scheduling.lanes import Lane
from controlplane.core.scheduling.needs import Needs
from controlplane.core.scheduling.planner import Cluster, is_placeable

# The codes under which no worker could take the task even if all were idle.
UNPLACEABLE = ("no_workers", "no_matching_worker")
_OTHERS = "other queues"  # no queue can have this name


class Reason(NamedTuple):
    """Why a job is in its state: a code for programs, and a sentence for people."""

    code: str
    message: str


def as_seen(nodes: Sequence[Node], lane: Lane, may_see: Callable[[str], bool]) -> list[Node]:
    """The workers with no name of a queue, and no id of a job, that the reader of a lane's reason may not know."""

    def seen(node: Node) -> Node:
        served = [name if may_see(name) or names.within(lane.queue, name) else _OTHERS for name in node.offer.queues]
        hold = replace(node.hold, job=0) if node.hold and not may_see(node.hold.queue) else node.hold
        return replace(node, offer=replace(node.offer, queues=tuple(served)), hold=hold)

    return list(map(seen, nodes))


def _holder(hold: Hold) -> str:
    return f"job {hold.job}" if hold.job else "a job of another queue"


def explain(lane: Lane, cluster: Cluster) -> Reason:
    """The obstacle that an operator would have to remove first."""
    branches = queues.path(cluster.tree, lane.queue)
    barriers = [barrier for branch in branches if (barrier := branch.obstacle(together=lane.company + 1))]
    if paused := [barrier for barrier in barriers if barrier[0] == "queue_paused"]:
        return Reason(*paused[0])
    if (gate := cluster.gates.get(lane.queue)) and gate.allowance <= 0:
        return Reason("breaker_open", gate.message)
    if not is_placeable(lane, cluster.nodes):
        return why_unplaceable(lane, cluster.nodes)
    nodes = fleet.candidates_for(cluster.nodes, lane)
    if not nodes:
        return Reason(
            "awaiting_other_worker",
            f"This re-put waits for a worker other than {lane.leave}, where it failed; no other could take it.",
        )
    is_alone = not (lane.company or lane.is_replacement)
    if (
        lane.is_driver
        and is_alone
        and (crowded := drivers.obstacle(cluster.drivers, fleet.capable(cluster.nodes, lane), branches))
    ):
        barriers.append(crowded)
    if app := cluster.app_rates.blocking(lane):
        barriers.append(("rate_limit", cluster.app_rates.message(app)))
    if barriers:
        return Reason(*barriers[0])
    if lane.company:
        return _why_no_room_for_all(GroupRequest(lane, cluster.nodes), cluster.nodes)
    if answering := [node for node in nodes if not node.unavailable]:
        code, message = _why_no_room(lane, answering)
        kept = [
            node.name
            for node in fleet.capable(cluster.nodes, lane)
            if lane.app in node.quarantined_for and node not in nodes
        ]
        return Reason(code, f"{message} In quarantine for {lane.app}: {_some(kept)}." if kept else message)
    return Reason("workers_busy", f"This retry waits for {nodes[0].name}, which is {nodes[0].unavailable}.")


def why_unplaceable(lane: Lane, nodes: Sequence[Node]) -> Reason:
    if lane.company and fleet.capable(nodes, lane):
        group_request = GroupRequest(lane, nodes)
        if not group_request.for_members:
            return why_unplaceable(lane.of_members, nodes)
        members = format_count(group_request.capacity(group_request.idle), "member")
        room = f"even when idle, the workers have room for {members}"
        return Reason("no_matching_worker", f"{_format_group_request(group_request)}; {room}.")
    if lane.host:
        return Reason("no_matching_worker", f"Rank 0 must run on {lane.host}, where no worker takes work now.")
    serving = [node for node in nodes if node.offer.serves(lane.queue)]
    if why := _why_no_worker_of_its_kind(lane, nodes):
        return Reason("no_matching_worker" if serving else "no_workers", why)
    serving = [node for node in serving if _is_of_its_kind(node.offer, lane.needs)]
    if not nodes:
        return Reason("no_workers", "No worker is online.")
    if not serving:
        online = f"{len(nodes):,} are online, and none serves it" if nodes[1:] else f"{nodes[0].name} does not serve it"
        return Reason("no_workers", f"Queue {lane.queue} has no worker: {online}.")
    if fitting := [node for node in serving if node.could_run(lane)]:
        reasons = _some([f"{node.name} is {node.unavailable}" for node in fitting])
        code = "no_workers" if all(node.unavailable for node in serving) else "no_matching_worker"
        return Reason(code, f"No worker that could run it takes work now: {reasons}.")

    if why := _why_no_sandbox(lane, serving):
        return Reason("no_matching_worker", why)
    with_sandbox = " with a sandbox" if any(node.why_barred(lane) for node in serving) else ""
    serving = [node for node in serving if not node.why_barred(lane)]

    without_kind = replace(lane.needs, runs="")
    if outdated := [node.name for node in serving if node.offer.fits(without_kind)]:
        which = "these workers" if outdated[1:] else "that worker"
        return Reason(
            "no_matching_worker",
            f"It is a Python function, and {_some(outdated)} can run only commands. "
            f"Upgrade Mulligan on {which}, or start a newer one.",
        )

    offers = [replace(node.offer, tasks=None) for node in serving]  # each of them knows the task
    wants = list(_wants(lane.needs, offers))
    missing = [want for want in wants if not any(map(want.met_by, offers))]
    pronoun = "all of that" if not missing else "it" if len(missing) == 1 else "them"
    which = " with its task" if lane.needs.task else with_sandbox
    nobody = f"none of {len(offers):,} workers{which} has" if offers[1:] else f"the only worker{which} does not have"
    listed = " and ".join(want.phrase for want in missing or wants)
    largest = "".join(f" The most on one worker is {want.most}." for want in missing if want.most)
    return Reason("no_matching_worker", f"Needs {listed}; {nobody} {pronoun}.{largest}")


def _why_no_sandbox(lane: Lane, serving: Sequence[Node]) -> str:
    """Empty unless it needs one, and none of the workers has one."""
    if not all(node.why_barred(lane) for node in serving):
        return ""
    needs = f"Needs a sandbox, because {serving[0].why_barred(lane)}"
    if lane.needs.task:
        return f"{needs}; a {lane.needs.runs.title()} worker never has one. Change that policy for this app or queue."
    lack = f"{_some([node.name for node in serving])} {'have' if serving[1:] else 'has'} none"
    return f"{needs}; {lack}. Start a worker with --sandbox."


def _is_of_its_kind(offer: Offer, needs: Needs) -> bool:
    """A project's worker runs its project's tasks and nothing else, and no other worker runs those."""
    if not needs.task:
        return offer.tasks is None
    return _has_its_project(offer, needs) and needs.task in (offer.tasks or ())


def _has_its_project(offer: Offer, needs: Needs) -> bool:
    label = PROJECT_LABELS[needs.runs]
    return needs.runs in offer.runs and dict(needs.labels).get(label) in (None, offer.labels.get(label))


def _why_no_worker_of_its_kind(lane: Lane, nodes: Sequence[Node]) -> str:
    """Empty if one serves the queue, or if projects have no part in it."""
    needs, serving = lane.needs, [node for node in nodes if node.offer.serves(lane.queue)]
    if any(_is_of_its_kind(node.offer, needs) for node in serving) or not (serving or needs.task):
        return ""
    if not needs.task:
        return (
            f"Queue {lane.queue} is served only by {_some([node.name for node in serving])}, which "
            f"{'run' if serving[1:] else 'runs'} nothing but a project's own tasks. Start `mulligan worker` for it."
        )
    project = dict(needs.labels).get(PROJECT_LABELS[needs.runs])
    workers = f"{needs.runs.title()} worker{f' of {project}' if project else ''}"
    if not (peers := [node for node in nodes if _has_its_project(node.offer, needs)]):
        return f"No {workers} is online. Start one with `mulligan {needs.runs}`."
    if not (serving := [node for node in peers if node.offer.serves(lane.queue)]):
        served = _some(sorted({queue for node in peers for queue in node.offer.queues}))
        return f"No {workers} serves queue {lane.queue}. Those online serve {served or 'none'}."
    return (
        f"No worker of queue {lane.queue} knows the task {needs.task}: the code on "
        f"{_some([node.name for node in serving])} does not declare it. It starts once a worker has code that does."
    )


class _Want(NamedTuple):
    phrase: str
    met_by: Callable[[Offer], bool]
    most: str = ""


def _wants(needs: Needs, offers: Sequence[Offer]) -> Iterator[_Want]:
    if needs.runs and not needs.task:
        yield _Want("a Mulligan that runs functions (upgrade the worker)", _meets(Needs(runs=needs.runs)))
    for name, value in needs.labels:
        yield _Want(f"{name}={value}", _meets(Needs(labels=((name, value),))))
    for name in needs.secrets:
        yield _Want(f"the secret {name} (--pass-env)", _meets(Needs(secrets=(name,))))
    for alone in (Needs(cpus=needs.cpus), Needs(memory=needs.memory), Needs(gpus=needs.gpus)):
        if alone != Needs():
            largest = min((offer.room() for offer in offers), key=lambda room: room.shortfall(alone))
            yield _Want(_format_amounts(alone), _meets(alone), _format_amounts(alone, largest))


def format_needs(needs: Needs) -> str:
    labels = [f"{name}={value}" for name, value in needs.labels]
    return ", ".join(filter(None, [*labels, _format_amounts(needs), *(f"the secret {name}" for name in needs.secrets)]))


def _meets(needs: Needs) -> Callable[[Offer], bool]:
    return lambda offer: offer.fits(needs)


def _format_amounts(needs: Needs, room: Room | None = None) -> str:
    """The amounts that `needs` asks for, or how much `room` has of each."""
    cpus, memory, gpus = (room.cpus, room.memory, len(room.gpus)) if room else (needs.cpus, needs.memory, needs.gpus)
    phrases = (
        (needs.cpus, format_count(cpus, "cpu")),
        (needs.memory, f"{format_size(memory)} of memory"),
        (needs.gpus, format_count(gpus, "GPU")),
    )
    return " and ".join(phrase for asked, phrase in phrases if asked)


def _format_group_request(group_request: GroupRequest) -> str:
    members = format_count(group_request.size - group_request.lane.is_driver, "member")
    each = f" ({amounts} each)" if (amounts := _format_amounts(group_request.needs)) else ""
    return f"Needs room for {members}{each}{' and its driver' * group_request.lane.is_driver} at once"


def _why_no_room_for_all(group_request: GroupRequest, nodes: Sequence[Node]) -> Reason:
    free = {node.name: node.free for node in nodes}
    held = next((node.hold for node in nodes if node.hold and node.hold.lane != group_request.lane.key), None)
    if not group_request.first_places(free):
        return Reason(
            "workers_busy",
            f"{_format_group_request(group_request)}; there is room for {group_request.capacity(free):,} now.",
        )
    if held:
        return Reason(
            "workers_busy", f"{_format_group_request(group_request)}; the free room is held for {_holder(held)}."
        )
    return Reason("starting", "There is room; the scheduler is about to fill it.")


def _why_no_room(lane: Lane, nodes: Sequence[Node]) -> Reason:
    own = [f"{node.name} for {_holder(node.hold)}" for node in nodes if node.hold and node.hold.lane == lane.key]
    held = f" Room is being held on {_some(own)}." if own else ""
    with_slot = [node for node in nodes if node.free.slots > 0]
    if not with_slot:
        slots = sum(node.offer.slots for node in nodes)
        where = nodes[0].name if len(nodes) == 1 else f"the {len(nodes):,} workers that could take it"
        retry = "A local retry stays on its worker. " if nodes[0].name == lane.stay_on else ""
        return Reason("workers_busy", f"{retry}Waiting for a slot: {slots:,} of {slots:,} are busy on {where}.{held}")
    roomy = [node for node in with_slot if node.free.covers(lane.needs)]
    if not roomy:
        nearest = min(with_slot, key=lambda node: node.free.shortfall(lane.needs))
        return Reason(
            "workers_busy",
            f"Needs {_format_amounts(lane.needs)}; the nearest worker, {nearest.name}, "
            f"has {_format_amounts(lane.needs, nearest.free)} free.{held}",
        )
    kept = [
        f"{node.name} is held for {_holder(node.hold)}"
        for node in roomy
        if node.hold
        and node.hold.lane != lane.key
        and (node.hold.is_for_group or not node.free.covers(lane.needs, node.hold.needs))
    ]
    if len(kept) == len(roomy):
        return Reason("workers_busy", f"The free room on {_some(kept)}, which is larger and would starve.")
    return Reason("starting", "A slot is free; the scheduler is about to fill it.")


def _some(phrases: Sequence[str]) -> str:
    more = f", and {len(phrases) - 3:,} more" if len(phrases) > 3 else ""
    return ", ".join(phrases[:3]) + more
