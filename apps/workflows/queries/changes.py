"""What a retry of a run with the latest versions would do differently."""

from typing import NamedTuple

from apps.catalog.models import App
from apps.jobs.models import Job
from apps.jobs.queries.versions import outdated
from apps.workflows.models import UNSUCCESSFUL, Run, Step, Workflow
from controlplane.core.parsing.values import same


class Changes(NamedTuple):
    apps: list[str]  # of the steps that would be retried
    steps: list[str]  # added to the workflow, or changed or removed before they could succeed


def changes_since(run: Run, workflow: Workflow | None) -> Changes:
    jobs = Job.objects.filter(id__in=run.steps.filter(state__in=UNSUCCESSFUL).values("job"))
    apps = sorted(outdated(jobs).values_list("app", flat=True).order_by().distinct())
    return Changes(apps, _changed_steps(run, workflow) if workflow and workflow.updated_at >= run.created_at else [])


def latest_versions(run: Run, workflow: Workflow | None) -> str:
    """Differs as soon as a retry with the latest versions would use others."""
    apps = {*run.steps.values_list("app", flat=True), *(workflow.apps if workflow else ())}
    versions = App.objects.filter(name__in=apps).order_by("name").values_list("definition__number", flat=True)
    return " ".join([*map(str, versions), workflow.updated_at.isoformat() if workflow else "deleted"])


def _changed_steps(run: Run, workflow: Workflow) -> list[str]:
    nodes = {node.name: node for node in workflow.nodes}
    own = set(run.steps.values_list("name", flat=True))
    open_steps = run.steps.exclude(state__in=(Step.State.RUNNING, Step.State.SUCCEEDED)).order_by("position")
    return [
        name
        for name, spec, after in open_steps.values_list("name", "spec", "after")
        if name not in nodes or not same(spec, nodes[name].spec) or after != nodes[name].after
    ] + [name for name in nodes if name not in own]
