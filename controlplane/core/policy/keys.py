"""Every policy key, declared once. Validation, forms, OpenAPI and the reference page derive from here."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from controlplane.core.parsing.errors import BadValue
from controlplane.core.policy.value_types import (
    Choice,
    Count,
    Duration,
    Limit,
    Number,
    Portion,
    QueueList,
    Rules,
    Size,
    Switch,
    ValueType,
)

RULES = "retry.rules"


class OnEdit(Enum):
    """What an edit of a key sets off. After any edit, the retries and launch delays that wait are decided again."""

    NOTHING_MORE = auto()
    JUDGE_FAILING_JOBS = auto()
    JUDGE_ALL_JOBS = auto()  # for a deadline, which a job may pass without any failure
    RESET_EXPIRY = auto()
    NEXT_ATTEMPT = auto()  # it is copied to each attempt when that is assigned, and sent to the worker


@dataclass(frozen=True)
class Key:
    name: str
    kind: ValueType
    default: Any
    label: str
    meaning: str
    on_edit: OnEdit = OnEdit.NOTHING_MORE
    is_for_queues: bool = False  # it is about more than one job, so only global and queues may set it
    is_for_jobs: bool = True  # if not, a submitter has no say in it

    def fits(self, scope: str) -> bool:
        if scope.startswith("job:") and not self.is_for_jobs:
            return False
        return not (self.is_for_queues and scope.startswith(("app:", "job:")))

    def read(self, value: object) -> Any:
        if value is None and not isinstance(self.kind, Limit):
            raise BadValue("null is not allowed here. Give a value, or unset the key to inherit it.")
        return self.kind.read(value)


def _for_queues(*keys: Key) -> tuple[Key, ...]:
    return tuple(replace(key, is_for_queues=True) for key in keys)


SECTIONS: dict[str, tuple[Key, ...]] = {
    "Retries": (
        Key("retry.local", Count(), 0, "On the same worker", "Retries on the worker where the task failed."),
        Key("retry.reput", Count(), 0, "On other workers", "Re-puts: retries on another worker."),
        Key(
            "retry.combine",
            Choice("escalate", "local_only"),
            "escalate",
            "When both are set",
            "With escalate, every re-put has its own local retries. With local_only, re-puts are ignored.",
        ),
        Key(
            "retry.reput_queues",
            QueueList(),
            [],
            "Re-put to queues",
            "The queue for the 1st, 2nd, ... re-put. The last repeats; with none, the task stays in its queue.",
        ),
        Key(
            "retry.reput_patience",
            Limit(Duration()),
            30,
            "Wait for another worker",
            "How long a re-put waits when no other worker could take it, before it runs on the last one.",
        ),
        Key("retry.lost", Count(), 3, "After a lost worker", "Reruns after a lost worker; 0 is at most once."),
        Key(
            "retry.free",
            Count(),
            100,
            "Free reruns",
            "Reruns that retry_free rules and mulligan.Retry may grant to a task.",
        ),
    ),
    "Backoff": (
        Key(
            "backoff.curve",
            Choice("exponential", "linear", "fixed"),
            "exponential",
            "Curve",
            "The longest wait after n failures: base x factor^n, base x n, or base.",
        ),
        Key("backoff.base", Duration(), 1, "Base", "The unit of the curve; 0 means no wait."),
        Key("backoff.factor", Number(1, 1000), 2, "Factor", "How fast the exponential curve grows."),
        Key("backoff.max", Limit(Duration()), 3600, "Longest wait", "The curve is cut off here."),
        Key(
            "backoff.jitter",
            Choice("full", "equal", "none"),
            "full",
            "Jitter",
            "Wait a random part of the curve's value (full), half of it or more (equal), or all of it (none).",
        ),
        Key(
            "launch.delay",
            Duration(),
            0,
            "Launch delay",
            "Wait a random time up to this before a task's first attempt, to spread a burst.",
        ),
    ),
    "Scheduling backoff": (
        Key(
            "scheduling_backoff.enabled",
            Switch(),
            False,
            "Enabled",
            "Set a job aside for a while when no worker can take it.",
        ),
        Key(
            "scheduling_backoff.interval",
            Duration(instead_of_zero="turn scheduling backoff off"),
            3,
            "Interval",
            "How long the job is set aside.",
        ),
        Key(
            "scheduling_backoff.missed_threshold",
            Count(least=1),
            3,
            "Missed passes",
            "How many passes in a row must fail to place the job first.",
        ),
    ),
    "Failure limits": (
        Key(
            "limits.process_failures",
            Limit(Count(least=1)),
            None,
            "Process failures",
            "The job ends when this many of its attempts have failed after they were ready.",
            OnEdit.JUDGE_FAILING_JOBS,
        ),
        Key(
            "limits.init_failures",
            Limit(Count(least=1)),
            10,
            "Init failures",
            "The job ends when this many attempts have failed before they were ready, and none has ever been ready.",
            OnEdit.JUDGE_FAILING_JOBS,
        ),
        Key(
            "limits.init_cap",
            Limit(Count(least=1)),
            99,
            "Init failure cap",
            "Past this many init failures nothing new starts; the job ends once no attempt is alive.",
            OnEdit.JUDGE_FAILING_JOBS,
        ),
        Key(
            "limits.window",
            Limit(Duration(instead_of_zero="null to count all")),
            None,
            "Window",
            "Older failures do not count toward the three limits above.",
            OnEdit.JUDGE_FAILING_JOBS,
        ),
        Key(
            "limits.failed_tasks",
            Limit(Portion(least=1)),
            None,
            "Failed tasks",
            "An array ends early when this many tasks, or a share such as 5%, have failed for good.",
            OnEdit.JUDGE_FAILING_JOBS,
        ),
        Key(
            "limits.deadline",
            Limit(Duration(instead_of_zero="null for no limit")),
            None,
            "Deadline",
            "The job ends this long after it was submitted, also if it has not started.",
            OnEdit.JUDGE_ALL_JOBS,
        ),
    ),
    "Groups": (
        Key(
            "group.failed_fraction",
            Number(0, 1000),
            2,
            "Replacements",
            "Members that fail before they are ready are replaced, up to this times the group's size.",
            OnEdit.JUDGE_FAILING_JOBS,
        ),
        Key(
            "group.restarts",
            Count(),
            0,
            "Restarts",
            "How often all start again after a ready member has failed.",
            OnEdit.JUDGE_FAILING_JOBS,
        ),
        Key(
            "group.allocation_timeout",
            Limit(Duration(instead_of_zero="null for no limit")),
            600,
            "Allocation timeout",
            "How long the group, or a replacement, may wait for room.",
            OnEdit.JUDGE_ALL_JOBS,
        ),
    ),
    "Rules": (
        Key(
            RULES,
            Rules(),
            [],
            "Rules",
            "The first rule that matches a failure decides what follows. The rules of all scopes add up.",
        ),
    ),
    "Quarantine": _for_queues(
        Key("quarantine.enabled", Switch(), True, "Enabled", "Keep an app from a worker where it alone keeps failing."),
        Key(
            "quarantine.failures",
            Count(least=1),
            5,
            "Failures in a row",
            "How many attempts of one app must fail in a row on one worker.",
        ),
        Key(
            "quarantine.cooldown",
            Duration(instead_of_zero="turn quarantine off"),
            60,
            "Cooldown",
            "The wait before a probe. It doubles with each probe that fails.",
        ),
        Key(
            "quarantine.max_fraction",
            Number(0, 1),
            0.5,
            "Most held",
            "The largest share of a queue's workers that may be quarantined or passed over.",
        ),
    ),
    "Breaker": _for_queues(
        Key("breaker.enabled", Switch(), False, "Enabled", "Start nothing in a queue while most of its attempts fail."),
        Key("breaker.failure_rate", Number(0.01, 1), 0.5, "Failure rate", "The share of failures at which it opens."),
        Key(
            "breaker.min_attempts", Count(least=1), 20, "Least attempts", "How many must have ended within the window."
        ),
        Key(
            "breaker.window",
            Duration(instead_of_zero="turn the breaker off"),
            60,
            "Window",
            "How far back attempts count.",
        ),
        Key(
            "breaker.cooldown",
            Duration(instead_of_zero="turn the breaker off"),
            30,
            "Cooldown",
            "The wait before a probe.",
        ),
    ),
    "Attempts": (
        Key(
            "attempt.timeout",
            Limit(Duration(instead_of_zero="null for no limit")),
            None,
            "Timeout",
            "How long one attempt may run.",
            OnEdit.NEXT_ATTEMPT,
        ),
        Key(
            "attempt.init_timeout",
            Limit(Duration(instead_of_zero="null for no limit")),
            600,
            "Time to get ready",
            "How long an attempt may take to become ready.",
            OnEdit.NEXT_ATTEMPT,
        ),
        Key(
            "attempt.kill_grace",
            Duration(),
            10,
            "Kill grace",
            "The time between SIGTERM and SIGKILL.",
            OnEdit.NEXT_ATTEMPT,
        ),
        Key(
            "attempt.exit_grace",
            Duration(),
            2,
            "Exit grace",
            "How long a program's children may take to finish after it has exited, before they get SIGTERM.",
            OnEdit.NEXT_ATTEMPT,
        ),
        Key(
            "attempt.exclusive",
            Switch(),
            False,
            "Never two at once",
            "Kill an attempt when its worker loses contact, so that it cannot overlap the next one.",
            OnEdit.NEXT_ATTEMPT,
        ),
        Key(
            "attempt.lost_after",
            Duration(),
            0,
            "Lost after",
            "How long its worker must be silent before an attempt is lost; never less than the worker timeout.",
            OnEdit.NEXT_ATTEMPT,
        ),
        Key(
            "attempt.log_limit",
            Limit(Size()),
            10 * 2**20,
            "Log limit",
            "The output kept for each stream: half from its start and half from its end.",
            OnEdit.NEXT_ATTEMPT,
        ),
    ),
    "Sandbox": (
        Key(
            "sandbox.required",
            Switch(),
            False,
            "Required",
            "Run only on workers that were started with --sandbox.",
            is_for_jobs=False,
        ),
        Key(
            "sandbox.network",
            Switch(),
            True,
            "Network",
            "When off, an attempt has only a loopback of its own, and so requires a sandbox.",
            is_for_jobs=False,
        ),
    ),
    "Function processes": (
        Key(
            "process.max_attempts",
            Limit(Count(least=1)),
            None,
            "Attempts per process",
            "A function's process is replaced after this many attempts.",
            OnEdit.NEXT_ATTEMPT,
        ),
        Key(
            "process.max_memory",
            Limit(Size()),
            None,
            "Memory per process",
            "A function's process is replaced when it holds more than this after an attempt.",
            OnEdit.NEXT_ATTEMPT,
        ),
        Key(
            "process.idle_timeout",
            Duration(),
            300,
            "Idle timeout",
            "A function's process ends when it has had no attempt for this long; with 0, each attempt imports afresh.",
            OnEdit.NEXT_ATTEMPT,
        ),
    ),
    "Alerts": (
        Key(
            "alerts.max_wait",
            Limit(Duration(instead_of_zero="null for no alert")),
            None,
            "Longest wait",
            "Notify when a task has been due in the queue for longer than this, and has not started.",
            is_for_queues=True,
        ),
        Key(
            "alerts.max_runtime",
            Limit(Duration(instead_of_zero="null for no alert")),
            None,
            "Longest run",
            "Notify when a job is still running this long after it started. The job is not stopped.",
        ),
    ),
    "History": (
        Key(
            "history.retention",
            Limit(Duration(instead_of_zero="null to keep all")),
            30 * 86400,
            "Retention",
            "How long a finished job and its logs are kept.",
            OnEdit.RESET_EXPIRY,
        ),
    ),
}

KEYS: dict[str, Key] = {key.name: key for section in SECTIONS.values() for key in section}
