"""Inserts a run, with its steps."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from apps.workflows.models import Run, Step
from apps.workflows.queries.runs import queues_of, target_of
from controlplane.core.workflows.steps import Node, followers_of

_FEW_REFERENCES = 10


def create(run: Run, nodes: Sequence[Node], now: datetime) -> None:
    """Call it in a transaction. The scheduler starts the steps that follow none."""
    run.created_at, run.counts = now, {Step.State.PENDING: len(nodes)}
    run.save(force_insert=True)
    steps = new_steps(run, nodes)
    for step in steps:
        step.due_at = None if step.after else now
    Step.objects.bulk_create(steps)


def new_steps(run: Run, nodes: Sequence[Node]) -> list[Step]:
    followers, targets = followers_of(nodes), {node.name: target_of(node.spec) for node in nodes}
    queues = queues_of({name: [target] for name, target in targets.items()})
    return [
        Step(
            run=run,
            position=position,
            name=node.name,
            app=targets[node.name][0],
            queue=min(queues[node.name]),
            spec=node.spec,
            is_array=node.is_array,
            is_large=_is_large(node),
            after=node.after,
            followers=followers[node.name],
        )
        for position, node in enumerate(nodes)
    ]


def _is_large(node: Node) -> bool:
    gathered = Counter(source[2] for source in {each.source for _, each in node.references if each.step})
    return node.is_array or bool(gathered["results"]) or gathered["result"] > _FEW_REFERENCES
