"""A form whose values a service checks, and that shows the service's errors at its own fields."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied

from controlplane.core.parsing.errors import Conflict, FieldError, Invalid, quote, suggest

_QUOTED_OR_ESCAPED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\[ \t]+\n|\\.""", re.DOTALL)
_LOOKALIKE = re.compile(r"[\u2018\u201c-\u201e]|[^\S \t\r\n]")  # of a quote or a space, as documents have them
_MOST_NAMED = 5


def _without_continuation(part: re.Match[str]) -> str:
    if part[0].startswith("'"):
        return part[0]
    return " " if part[0].endswith("\n") else re.sub(r"(\\\\)|\\\n", r"\1", part[0])


def as_pairs(pairs: Mapping[str, str], between: str = " ") -> str:
    return between.join(f"{name}={shlex.quote(value)}" for name, value in pairs.items())


class ServiceForm(forms.Form):
    shown_at: Mapping[str, str] = {}  # the field for an error whose name begins so
    tables: Mapping[str, str] = {}  # what to call a row, for an error whose name begins so
    headings: Mapping[str, str] = {}  # by the field that follows

    def body(self) -> dict[str, Any]:
        """What was typed, as the service takes it."""
        raise NotImplementedError

    def untouched_body(self) -> dict[str, Any]:
        """What `body` gives if nothing is typed."""
        typed = getattr(self, "cleaned_data", {})
        initial = {name: self.get_initial_for_field(field, name) for name, field in self.fields.items()}
        self.cleaned_data = {name: self.fields[name].to_python(value) for name, value in initial.items()}
        try:
            return self.body()
        finally:
            self.cleaned_data = typed

    def words(self, field: str) -> list[str]:
        """Split as a shell would, with nothing expanded."""
        if odd := _LOOKALIKE.search(_QUOTED_OR_ESCAPED.sub("", self.cleaned_data[field])):
            found = "an unusual space" if odd[0].isspace() else "a curly quote"
            advice = "Type a plain one in its place, or put plain quotes around it if it is meant."
            raise Invalid(FieldError(field, f"This holds {found} (U+{ord(odd[0]):04X}). {advice}"))
        try:
            return shlex.split(_QUOTED_OR_ESCAPED.sub(_without_continuation, self.cleaned_data[field]))
        except ValueError as error:
            raise Invalid(FieldError(field, f"{error}.")) from None

    def names(self, field: str) -> list[str]:
        return list(dict.fromkeys(self.cleaned_data[field].replace(",", " ").split()))

    def pairs(self, field: str) -> dict[str, str]:
        if stray := [word for word in self.words(field) if "=" not in word]:
            raise Invalid(
                FieldError(field, f"{quote(stray[0])} has no value. Give NAME=VALUE, in quotes if it has spaces.")
            )
        return {name: value for name, _, value in (word.partition("=") for word in self.words(field))}

    def refuse_unknown(
        self, field: str, noun: str, given: Iterable[str], known: Collection[str], fix: str = ""
    ) -> None:
        """For names that a service would take on trust, since a program may give them before they exist."""
        for name in [name for name in given if name not in known][:_MOST_NAMED]:
            self.add_error(field, f"There is no {noun} {quote(name)}.{suggest(name, known)} {fix}".strip())

    @contextmanager
    def showing_errors(self) -> Iterator[None]:
        try:
            yield
        except (Conflict, PermissionDenied) as error:  # the latter for a queue that was typed
            is_taken = isinstance(error, Conflict) and error.code == "exists"
            self.refuse([FieldError("name" * is_taken, str(error))])
        except Invalid as invalid:
            self.refuse(invalid.errors)

    def refuse(self, errors: Iterable[FieldError]) -> None:
        drawn = [name for name, field in self.fields.items() if not hasattr(field, "is_drawn_by_page")]
        for found in errors:
            table, _, cell = found.field.partition(".")
            given = next((field for start, field in self.shown_at.items() if found.field.startswith(start)), "")
            if name := next((each for each in (given, found.field, table) if each in drawn), ""):
                self.add_error(name, str(found) if found.field.startswith(f"{name}.") else found.message)
            elif table in self.tables and cell:
                row, _, column = cell.partition(".")
                place = f"{self.tables[table]} {int(row) + 1 if row.isdecimal() else row}{column and ', '}{column}"
                self.add_error(None, f"{place}: {found.message}")
            else:
                self.add_error(None, str(found))
