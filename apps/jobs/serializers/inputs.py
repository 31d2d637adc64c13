"""Input serializers for jobs."""

from functools import partial
from typing import Any

from apps.catalog.serializers import REQUIRES, ConcurrencyInput
from apps.common.inputs import (
    OBJECT,
    STRING,
    STRINGS,
    TIME,
    BoundedListField,
    InputSerializer,
    ParsedField,
    moment,
    short_list,
    short_text,
    typed_field,
)
from apps.jobs.models import BulkAction, Dependency, State
from apps.jobs.transitions.task_creation import MAX_TASKS
from apps.policies.serializers import VALUES
from controlplane.core.commands.functions import read_python, read_target
from controlplane.core.commands.template import read_command
from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import BadValue
from controlplane.core.policy.value_types import Choice, Count, Limit, Portion, Switch
from controlplane.core.scheduling.needs import read_requires
from controlplane.wire.messages import STREAMS

MAX_BULK = 10_000
MAX_REPLICAS = 10_000
MAX_MEMBERS = 1024
_JOB = {"$ref": "#/components/schemas/JobInput"}
_VERB = Choice(*BulkAction.Verb.values)
_PRIORITY = Count(-(10**9), 10**9)


def _items(most: int) -> ParsedField:
    read = partial(short_list, most=most)
    return ParsedField(read, {"type": "array", "items": OBJECT}, "In place of size: parameters for each task.")


def _tag(value: object) -> str:
    if not (tag := short_text(100)(value).strip()):
        raise BadValue("A tag cannot be empty.")
    return tag


class DependencyInput(InputSerializer):
    job = typed_field(Count(1, 2**62), required=True)
    on = typed_field(Choice(*Dependency.On.values), "The default is success. A cancelled job meets only `any`.")


class ArrayChangeInput(InputSerializer):
    max_running = typed_field(Limit(Count(least=1)), "How many of its tasks may run at once.")


class ArrayInput(ArrayChangeInput):
    size = typed_field(Count(0, MAX_TASKS))
    items = _items(MAX_TASKS)
    open = typed_field(Switch(), "Its driver adds tasks, until it exits with 0.")
    tolerated_failures = typed_field(Portion(), "It succeeds if no more than this many tasks fail; by default 0.")


class ServiceInput(InputSerializer):
    replicas = typed_field(Count(1, MAX_REPLICAS), "The default is 1.")


class GroupInput(InputSerializer):
    size = typed_field(Count(1, MAX_MEMBERS))
    items = _items(MAX_MEMBERS)


class DriverInput(InputSerializer):
    app = ParsedField(names.app, STRING, required=True)
    params = ParsedField(values.mapping, OBJECT)
    requires = ParsedField(read_requires, REQUIRES, "Laid over its app's.")


class _JobOptions(InputSerializer):
    queue = ParsedField(names.queue, STRING, "The default is the app's.", allow_null=True)
    priority = typed_field(_PRIORITY, "Higher goes first within a queue.")
    name = ParsedField(short_text(200), STRING)
    tags = BoundedListField(ParsedField(_tag, STRING), 50)
    policy = ParsedField(values.mapping, VALUES)
    requires = ParsedField(read_requires, REQUIRES, "Laid over the app's.")
    concurrency = ConcurrencyInput(required=False, allow_null=True, help_text="In place of the app's.")
    not_before = ParsedField(moment, TIME, allow_null=True)
    depends_on = BoundedListField(DependencyInput(), 1000)


class JobInput(_JobOptions):
    app = ParsedField(names.app, STRING, required=True)
    params = ParsedField(values.mapping, OBJECT)
    array = ArrayInput(required=False, allow_null=True, help_text="Independent tasks.")
    service = ServiceInput(required=False, allow_null=True, help_text="Replicas that are kept running.")
    group = GroupInput(
        required=False, allow_null=True, help_text="Members that run at the same time, each with a rank."
    )
    driver = DriverInput(required=False, allow_null=True, help_text="A second app that starts first.")


class RunInput(_JobOptions):
    command = ParsedField(read_command, STRINGS, "The program and its arguments, taken as they are.")
    function = ParsedField(read_target, STRING, "In place of command: package.module:name.")
    python = ParsedField(read_python, STRING, "The function's interpreter; by default the worker's.", allow_null=True)
    params = ParsedField(values.mapping, OBJECT, "The function's keyword arguments.")
    cwd = ParsedField(short_text(4096), STRING, allow_null=True)


def _bulk_jobs(value: object) -> list[Any]:
    """The service validates each job, to list its errors beside those that only the database can find."""
    jobs = values.sequence(value)
    if not 1 <= len(jobs) <= MAX_BULK:
        raise BadValue(f"There are {len(jobs):,} jobs. One call takes from 1 to {MAX_BULK:,}.")
    return jobs


class BulkInput(InputSerializer):
    jobs = ParsedField(_bulk_jobs, {"type": "array", "items": _JOB}, "All are accepted, or none.", required=True)


class JobChangeInput(InputSerializer):
    priority = typed_field(_PRIORITY)
    array = ArrayChangeInput(required=False, allow_null=True)
    service = ServiceInput(required=False, allow_null=True)


class RetryInput(InputSerializer):
    latest = typed_field(Switch(), "Retry with the app's latest version. By default a job keeps the one that it has.")


class JobRetryInput(RetryInput):
    dependants = typed_field(Switch(), "Also retry the jobs that failed because this one did, at any depth.")


class BulkPreviewInput(RetryInput):
    action = ParsedField(lambda value: _VERB.read(values.text(value).replace("_", "-")), _VERB.schema(), required=True)
    filter = ParsedField(
        values.mapping,
        OBJECT,
        "The filters of the job list, each with a value or a list; `q` is its search box.",
        required=True,
    )


class BulkActionInput(BulkPreviewInput):
    selection = ParsedField(values.text, STRING, "From a preview: act only on the jobs that it counted.")


class TaskQuery(InputSerializer):
    state = ParsedField(lambda text: [values.choice(part, State.values) for part in text.split(",")], STRING)
    start = typed_field(Count(0, MAX_TASKS), "Only from this index on.")
    until = typed_field(Choice("unfinished"), "Stop before the first task that has not finished.")


class AttemptQuery(InputSerializer):
    task = typed_field(Count(-1, MAX_TASKS), "Only those of the task with this index; -1 is the driver.")


class LogQuery(InputSerializer):
    stream = typed_field(Choice(*STREAMS), "The default is stdout.")
    offset = typed_field(Count(most=2**62), "Begin at this byte of the stream.")
    tail = typed_field(Count(most=2**62), "Only this many bytes from the end.")
