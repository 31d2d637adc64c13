"""What users send about jobs."""

from functools import partial
from typing import Any

from apps.catalog.serializers import REQUIRES
from apps.common.inputs import (
    OBJECT,
    STRING,
    STRINGS,
    TIME,
    Checked,
    Input,
    list_of,
    moment,
    of_kind,
    short_list,
    short_text,
)
from apps.jobs.models import BulkAction, Dependency, State
from apps.jobs.transitions.task_creation import MAX_TASKS
from apps.policies.serializers import VALUES
from controlplane.core.commands.template import read_command
from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import BadValue
from controlplane.core.policy.value_types import Choice, Count, Limit, Portion, Switch
from controlplane.core.scheduling.needs import read_requires
from controlplane.wire.messages import STREAMS

MAX_BULK = 10_000
MAX_REPLICAS = 10_000
MAX_MEMBERS = 1024
_VERB = Choice(*BulkAction.Verb.values)
_PRIORITY = Count(-(10**9), 10**9)


def _array_of(item: type[Input]) -> Any:
    return lambda schema: {"type": "array", "items": schema.resolve_serializer(item, "request").ref}


def _nested(part: type[Input], help_text: str = "") -> Checked:
    def schema(resolver: Any) -> Any:
        return {"allOf": [resolver.resolve_serializer(part, "request").ref]}

    return Checked(part().read_or_raise, schema, help_text, allow_null=True)


def _items(most: int) -> Checked:
    read = partial(short_list, most=most)
    return Checked(read, {"type": "array", "items": OBJECT}, "In place of size: parameters for each task.")


def _tag(value: object) -> str:
    if not (tag := short_text(100)(value).strip()):
        raise BadValue("A tag cannot be empty.")
    return tag


def _bulk_jobs(value: object) -> list[Any]:
    jobs = values.sequence(value)
    if not 1 <= len(jobs) <= MAX_BULK:
        raise BadValue(f"There are {len(jobs):,} jobs. One call takes from 1 to {MAX_BULK:,}.")
    return jobs


class DependencyInput(Input):
    job = of_kind(Count(1, 2**62), required=True)
    on = of_kind(Choice(*Dependency.On.values), "The default is success. A cancelled job meets only `any`.")


DEPENDS_ON = _array_of(DependencyInput)


class ArrayChangeInput(Input):
    max_running = of_kind(Limit(Count(least=1)), "How many of its tasks may run at once.")


class ArrayInput(ArrayChangeInput):
    size = of_kind(Count(0, MAX_TASKS))
    items = _items(MAX_TASKS)
    open = of_kind(Switch(), "Its driver adds tasks, until it exits with 0.")
    tolerated_failures = of_kind(Portion(), "It succeeds if no more than this many tasks fail; by default 0.")


class ServiceInput(Input):
    replicas = of_kind(Count(1, MAX_REPLICAS), "The default is 1.")


class GroupInput(Input):
    size = of_kind(Count(1, MAX_MEMBERS))
    items = _items(MAX_MEMBERS)


class DriverInput(Input):
    app = Checked(names.app, STRING, required=True)
    params = Checked(values.mapping, OBJECT)
    requires = Checked(read_requires, REQUIRES, "Laid over its app's.")


class _JobOptions(Input):
    queue = Checked(names.queue, STRING, "The default is the app's.", allow_null=True)
    priority = of_kind(_PRIORITY, "Higher goes first within a queue.")
    name = Checked(short_text(200), STRING)
    tags = Checked(list_of(_tag, 50), STRINGS)
    policy = Checked(values.mapping, VALUES)
    requires = Checked(read_requires, REQUIRES, "Laid over the app's.")
    not_before = Checked(moment, TIME, allow_null=True)
    depends_on = Checked(list_of(DependencyInput().read_or_raise, 1000), DEPENDS_ON)


class JobInput(_JobOptions):
    app = Checked(names.app, STRING, required=True)
    params = Checked(values.mapping, OBJECT)
    array = _nested(ArrayInput, "Independent tasks.")
    service = _nested(ServiceInput, "Replicas that are kept running.")
    group = _nested(GroupInput, "Members that run at the same time, each with a rank.")
    driver = _nested(DriverInput, "A second app that starts first.")


class RunInput(_JobOptions):
    command = Checked(read_command, STRINGS, "The program and its arguments, taken as they are.", required=True)
    cwd = Checked(short_text(4096), STRING, allow_null=True)


class BulkInput(Input):
    jobs = Checked(_bulk_jobs, _array_of(JobInput), "All are accepted, or none.", required=True)


class JobChangeInput(Input):
    priority = of_kind(_PRIORITY)
    array = _nested(ArrayChangeInput)
    service = _nested(ServiceInput)


class BulkActionInput(Input):
    action = Checked(lambda value: _VERB.read(values.text(value).replace("_", "-")), _VERB.schema(), required=True)
    filter = Checked(
        values.mapping,
        OBJECT,
        "The filters of the job list, each with a value or a list; `q` is its search box.",
        required=True,
    )


class TaskQuery(Input):
    state = Checked(lambda text: [values.choice(part, State.values) for part in text.split(",")], STRING)


class AttemptQuery(Input):
    task = of_kind(Count(-1, MAX_TASKS), "Only those of the task with this index; -1 is the driver.")


class LogQuery(Input):
    stream = of_kind(Choice(*STREAMS), "The default is stdout.")
    offset = of_kind(Count(most=2**62), "Begin at this byte of the stream.")
    tail = of_kind(Count(most=2**62), "Only this many bytes from the end.")
