"""A form whose values a service checks, and that shows the service's errors at its own fields."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from django import forms
from django.core.exceptions import PermissionDenied

from controlplane.core.parsing.errors import BadValue, Conflict, FieldError, Invalid, quote, suggest

T = TypeVar("T")
_MOST_NAMED = 5
_LONGEST_READ = 100_000  # characters: shlex takes quadratic time over a long word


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

    def read(self, field: str, reader: Callable[[str], T]) -> T:
        try:
            if len(typed := self.cleaned_data[field]) > _LONGEST_READ and self.is_bound:
                raise BadValue(f"{len(typed):,} characters are too many for this form. The limit is {_LONGEST_READ:,}.")
            return reader(typed)
        except BadValue as error:
            raise Invalid(FieldError(field, str(error))) from None

    def names(self, field: str) -> list[str]:
        return list(dict.fromkeys(self.cleaned_data[field].replace(",", " ").split()))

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
