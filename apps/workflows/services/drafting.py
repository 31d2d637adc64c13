"""From a due step to the draft of its job: gathers the values that it refers to, puts them in, and checks the job."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from apps.jobs.models import Job, State, Task
from apps.jobs.services.reader import SubmissionReader
from apps.jobs.transitions.create import Draft
from apps.workflows.models import Step
from apps.workflows.queries import results
from controlplane.core.parsing.errors import BadValue, FieldError, FieldErrors, Invalid, quote
from controlplane.core.workflows import references
from controlplane.core.workflows.references import Budget, Reference, Renderer

MAX_ITEMS = 100_000
MAX_BYTES = 10 * 2**20  # of the results that a step refers to, and again of what it makes of them

_RESULTS_AT_ONCE = 10  # each may take 1 MiB
_ITEMS_AT_ONCE = 500
_RUN_AGAIN = "A step that has succeeded never runs twice, so start a new run."


def draft_of(step: Step, reader: SubmissionReader) -> Generator[None, None, Draft]:
    """It pauses often, since there may be many results and items. Raises `Invalid` with the step's own fields."""
    sources = _Sources(step)
    yield from sources.gather()
    renderer = Renderer(sources.value, Budget(MAX_BYTES))
    spec = dict(step.spec)
    if (each := spec.pop("each", None)) is None:
        job = renderer.render(spec)
    else:
        job = yield from _as_array(each, spec, renderer)
    try:
        draft = yield from reader.job_in_slices(job | {"name": step.name, "queue": step.queue}, is_step=True)
    except Invalid as invalid:
        raise Invalid(*(error if each is None else _of_item(error) for error in invalid.errors)) from None
    return draft


def _as_array(each: Any, spec: dict[str, Any], renderer: Renderer) -> Generator[None, None, dict[str, Any]]:
    params, own = _shared_and_own(spec.get("params", {}))
    job = renderer.render(spec | {"params": params, "each": each})
    listed, items, errors = job.pop("each"), [], FieldErrors()
    if not isinstance(listed, list):
        raise Invalid(FieldError("each", f"{each} is {quote(listed)}, which is not a list."))
    if len(listed) > MAX_ITEMS:
        raise Invalid(FieldError("each", f"The list has {len(listed):,} items. The limit is {MAX_ITEMS:,}."))
    for position, item in enumerate(listed):
        with errors.at(f"each.{position}.params"):
            items.append(renderer.render(own, item))
            renderer.budget.charge(own, "the parameters of every item")
        errors.raise_any()
        if (position + 1) % _ITEMS_AT_ONCE == 0:
            yield
    return dict(job, array=(job.get("array") or {}) | {"items": items})


def _shared_and_own(params: Any) -> tuple[Any, Any]:
    """The parameters that name the item become each task's own."""
    if not isinstance(params, dict):
        return ({}, params) if _names_item(params) else (params, {})
    own = {name: value for name, value in params.items() if _names_item(value)}
    return {name: value for name, value in params.items() if name not in own}, own


def _names_item(value: Any) -> bool:
    return any(reference.is_item for reference in references.within(value))


def _of_item(error: FieldError) -> FieldError:
    if not error.field.startswith("array.items."):
        return error
    position, dot, rest = error.field.removeprefix("array.items.").partition(".")
    return replace(error, field=f"each.{position}.params{dot}{rest}")


def _require_kept_results(array: Job, name: str) -> None:
    """A null in place of one would pass for what the task gave."""
    lost = array.tasks.without_driver().filter(result_error__gt="", state=State.SUCCEEDED).order_by("index")
    for index, why in lost.values_list("index", "result_error")[:1]:
        task = f"{array.behaviour.task_noun} {index}"
        raise BadValue(f"The result of {task} of step {name} was ignored: {why} {_RUN_AGAIN}")


class _Sources:
    """The values that a step's references begin with."""

    def __init__(self, step: Step) -> None:
        run = self._run = step.run
        self._wanted = {reference.source for reference in references.within(step.spec) if reference.step}
        self._budget = Budget(MAX_BYTES)
        self._values: dict[tuple[str, ...], Any] = {
            ("run", "id"): run.pk,
            ("run", "workflow"): run.workflow,
            ("run", "scheduled_at"): f"{run.scheduled_at or run.created_at:%Y-%m-%dT%H:%M:%SZ}",
            **{("params", name): value for name, value in run.params.items()},
        }

    def value(self, reference: Reference) -> Any:
        if reference.source not in self._values:
            raise BadValue(f"{reference} has no value any more: retention has deleted that step's job.")
        return self._values[reference.source]

    def gather(self) -> Iterator[None]:
        try:
            yield from self._gather() if self._wanted else ()
        except BadValue as error:
            raise Invalid(FieldError("", str(error))) from None

    def _gather(self) -> Iterator[None]:
        singles, arrays = {}, {}
        parents = self._run.steps.filter(name__in={source[1] for source in self._wanted})
        for name, state, message, job, is_array in parents.values_list("name", "state", "message", "job", "is_array"):
            known: dict[str, Any] = {"state": state, "reason": message, "job": job}
            known |= {} if job else {"result": None, "results": []}
            self._values |= {("steps", name, field): value for field, value in known.items()}
            if job and ("steps", name, "result") in self._wanted:
                if is_array:  # it had begun when a retry took the workflow's present steps
                    raise BadValue(f"In this run, step {name} has a result for each task, and not one. {_RUN_AGAIN}")
                singles[job] = name
            if job and ("steps", name, "results") in self._wanted:
                arrays[job] = name
        unread = iter(singles)
        while some := list(islice(unread, _RESULTS_AT_ONCE)):
            stored = Task.objects.filter(job__in=some, index=0).values_list("job", "state", "result", "result_error")
            for job, state, result, ignored in stored:
                if ignored and state == State.SUCCEEDED:
                    raise BadValue(f"The result of step {singles[job]} was ignored: {ignored} {_RUN_AGAIN}")
                self._budget.charge(result, f"the result of step {singles[job]}")
                self._values["steps", singles[job], "result"] = result
            if len(singles) > _RESULTS_AT_ONCE:  # else it is no large step, and hundreds could pause with results held
                yield
        for array in Job.objects.filter(id__in=arrays, is_being_pruned=False) if arrays else ():
            _require_kept_results(array, arrays[array.pk])
            gathered = self._values["steps", arrays[array.pk], "results"] = []
            for more in results.in_slices(array):
                self._budget.charge(more, f"the results of step {arrays[array.pk]}")
                gathered += more
                yield
