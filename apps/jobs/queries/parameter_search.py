"""Looking for a word in the values of jobs' parameters, but never in one that is named as a secret."""

import json
import re

from django.db.models import Exists, OuterRef, Q, TextField
from django.db.models.functions import Cast
from django.db.models.lookups import IContains, IRegex

from apps.common.patterns import Replaced
from apps.jobs.models import TaskMessage

# These read JSON, and Python's notation for a Celery task's arguments.
_SECRET = r"(password|passwd|secret|token|credentials?|(api|access|private)[_-]?key)([_-][\w-]*)?"
_TEXT = r"""("(\\.|[^"\\])*"?|'(\\.|[^'\\])*'?)"""
_VALUE = rf"({_TEXT}|[0-9.-]+|[\[{{(b].*)"  # a pattern cannot find the end of a list or an object, so the rest goes too
_SECRETS = "|".join(
    [
        rf"""((["'][\w.-]*)?{_SECRET}|["']env)["']: ?{_VALUE}""",
        rf"""["']-[\w-]*{_SECRET}["'], ?{_TEXT}""",  # a command's flag, and its value
        rf"""{_SECRET}=(\\.|[^"\\])*""",
    ]
)
_NAME = r"""["'][\w.-]+["']: ?"""
_NOT_IN_A_NAME = r"""[\w.-]*([^\w."'-]|["'][^:]|["']?$)"""
_AFTER_A_NAME = r"""["']: ?["']?"""


def in_parameters(word: str) -> Q:
    """`day=monday` looks in one parameter."""
    in_arguments = _holds("args_repr", word) | _holds("kwargs_repr", word)
    found = Q(message_size__gt=0) & Q(Exists(TaskMessage.objects.filter(in_arguments, job=OuterRef("pk"))))
    # SQLite keeps the text as it was written, which may escape all that is not ASCII.
    for spelling in sorted({json.dumps(word, ensure_ascii=escapes)[1:-1] for escapes in (True, False)}):
        found |= _holds("params", spelling)
    return found


def _holds(column: str, word: str) -> Q:
    text = Cast(column, TextField())
    shown = Replaced(text, _SECRETS)
    name, equals, value = word.rpartition("=")
    if equals:
        likely = f"{re.escape(name)}(=|{_AFTER_A_NAME}){re.escape(value)}"
        searched = Replaced(shown, _AFTER_A_NAME, "=")
    else:
        likely, searched = re.escape(word) + _NOT_IN_A_NAME, Replaced(shown, _NAME)
    # Each test is some ten times slower than the one before, which spares it most rows.
    return Q(IContains(text, value), IRegex(text, likely), IContains(searched, word))
