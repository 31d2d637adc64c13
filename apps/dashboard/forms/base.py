import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import QueryDict

from controlplane.core.parsing.errors import Conflict, FieldError, Invalid, quote

Row = dict[str, str]


def text(label: str, help_text: str = "", placeholder: str = "", lines: int = 0, **options: Any) -> forms.CharField:
    attributes = {"autocomplete": "off", "spellcheck": "false", "placeholder": placeholder}
    widget = forms.Textarea(attributes | {"rows": str(lines)}) if lines else forms.TextInput(attributes)
    return forms.CharField(label=label, help_text=help_text, widget=widget, **{"required": False, **options})


def choice(label: str, options: Iterable[str], help_text: str = "", **more: Any) -> forms.ChoiceField:
    choices = [(option, option) for option in options]
    return forms.ChoiceField(label=label, choices=choices, help_text=help_text, required=False, **more)


def rows_of(data: QueryDict, table: str, columns: Sequence[str]) -> list[Row]:
    """The rows of a table whose inputs repeat their names."""
    cells = zip(*(data.getlist(f"{table}.{column}") for column in columns), strict=False)
    return [dict(zip(columns, row, strict=True)) for row in cells]


class ServiceForm(forms.Form):
    shown_at: Mapping[str, str] = {}  # the field for an error whose name begins so
    headings: Mapping[str, str] = {}  # by the field that follows

    def words(self, field: str) -> list[str]:
        """Split as a shell would, with nothing expanded."""
        try:
            return shlex.split(self.cleaned_data[field].replace("\r\n", "\n").replace("\\\n", " "))
        except ValueError as error:
            raise Invalid(FieldError(field, f"{error}.")) from None

    def pairs(self, field: str) -> dict[str, str]:
        if stray := [word for word in self.words(field) if "=" not in word]:
            raise Invalid(
                FieldError(field, f"{quote(stray[0])} has no value. Give NAME=VALUE, in quotes if it has spaces.")
            )
        return {name: value for name, _, value in (word.partition("=") for word in self.words(field))}

    @contextmanager
    def showing_errors(self) -> Iterator[None]:
        try:
            yield
        except (Conflict, PermissionDenied) as error:  # the latter for a queue that was typed
            self.add_error(None, str(error))
        except Invalid as error:
            for found in error.errors:
                name = next((field for start, field in self.shown_at.items() if found.field.startswith(start)), "")
                name = name or next((n for n in (found.field, found.field.partition(".")[0]) if n in self.fields), "")
                self.add_error(
                    name or None, str(found) if not name or found.field.startswith(f"{name}.") else found.message
                )
