"""The names that users give to things, and the tree that queue names spell."""

import hashlib
import re
from functools import lru_cache

from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, quote

DEFAULT_QUEUE = "default"
MAX_QUEUE_DEPTH = 8
MAX_LENGTH = 200

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
_STEP = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]*")
_WORKER = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@-]*")
_QUEUE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]*(\.[A-Za-z0-9_][A-Za-z0-9_-]*)*")
_LABEL = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_./-]*")
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def _matching(value: object, pattern: re.Pattern[str], noun: str, advice: str) -> str:
    name = values.text(value).strip()
    if len(name) > MAX_LENGTH:
        raise BadValue(f"{quote(name)} is too long. Give {MAX_LENGTH} characters or fewer.")
    if not pattern.fullmatch(name):
        raise BadValue(f"{quote(value)} is not {noun}. Use {advice}.")
    return name


def app(value: object) -> str:
    return _matching(value, _NAME, "an app name", "letters, digits, _, . and -")


def schedule(value: object) -> str:
    return _matching(value, _NAME, "a schedule name", "letters, digits, _, . and -")


def workflow(value: object) -> str:
    return _matching(value, _NAME, "a workflow name", "letters, digits, _, . and -")


def team(value: object) -> str:
    return _matching(value, _NAME, "a team name", "letters, digits, _, . and -")


def step(value: object) -> str:
    """With no dots, which part a reference's path."""
    return _matching(value, _STEP, "a step name", "letters, digits, _ and -")


def worker(value: object) -> str:
    return _matching(value, _WORKER, "a worker name", "letters, digits, _, ., @ and -")


def label(value: object) -> str:
    return _matching(value, _LABEL, "a label name", "letters, digits, _, ., / and -")


def identifier(value: object) -> str:
    return _matching(value, _IDENTIFIER, "a usable name", "letters, digits and _, with no digit first")


def variable(value: object) -> str:
    name = identifier(value)
    if name.upper().startswith("MULLIGAN_") and name not in ("MULLIGAN_URL", "MULLIGAN_TOKEN"):
        raise BadValue(
            f"{name} is reserved: Mulligan sets the variables that begin with MULLIGAN_, "
            "except MULLIGAN_URL and MULLIGAN_TOKEN."
        )
    return name


def queue(value: object) -> str:
    name = _matching(value, _QUEUE, "a queue name", "letters, digits, _ and -, with dots between levels")
    if name.count(".") >= MAX_QUEUE_DEPTH:
        raise BadValue(f"{quote(name)} is too deep. A queue name has at most {MAX_QUEUE_DEPTH} levels.")
    return name


def app_for(task: str) -> str:
    """The app's name for a project's task, whose own name may be any text."""
    return task if _NAME.fullmatch(task) and len(task) <= MAX_LENGTH else _respelled(task, "[^A-Za-z0-9_.-]")


def queue_for(name: str) -> str:
    """The queue's name for a project's queue, whose own name may be any text."""
    is_usable = _QUEUE.fullmatch(name) and len(name) <= MAX_LENGTH and name.count(".") < MAX_QUEUE_DEPTH
    return name if is_usable else _respelled(name, "[^A-Za-z0-9_-]")


def _respelled(name: str, forbidden: str) -> str:
    """With a digest, so that different names stay different."""
    digest = hashlib.blake2b(name.encode(errors="replace"), digest_size=3).hexdigest()
    return f"{re.sub(forbidden, '_', name).lstrip('.-')[: MAX_LENGTH - 20]}_{digest}"


@lru_cache(maxsize=4096)
def lineage(queue_name: str) -> tuple[str, ...]:
    """The queue's ancestors from the top, then the queue itself."""
    levels = queue_name.split(".")
    return tuple(".".join(levels[:depth]) for depth in range(1, len(levels) + 1))


def within(queue_name: str, ancestor: str) -> bool:
    return queue_name == ancestor or queue_name.startswith(f"{ancestor}.")
