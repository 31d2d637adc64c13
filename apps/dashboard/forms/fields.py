"""The kinds of field that the forms are made of."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django import forms

Row = dict[str, str]

_LINE_BREAK = re.compile("\r\n?")
_THOUSANDS = re.compile(r"(-?[1-9][0-9]{0,2})\.000(?![0-9])")


def with_plain_breaks(typed: str) -> str:
    """A browser sends every line break as CR LF, whatever it was given."""
    return _LINE_BREAK.sub("\n", typed)


def has_lines(value: object) -> bool:
    return isinstance(value, str) and ("\n" in value or "\r" in value)


class _Line(forms.TextInput):
    """A browser drops the line breaks of a one-line field, so a value that has some gets a larger one."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> Any:
        if has_lines(value):
            return forms.Textarea(self.attrs | {"rows": "3"}).render(name, value, attrs, renderer)
        return super().render(name, value, attrs, renderer)


class _Text(forms.CharField):
    def to_python(self, value: Any) -> str:
        if self.strip and isinstance(value, str):
            value = value.removeprefix("\ufeff")  # pasted with the start of a file
        return with_plain_breaks(super().to_python(value) or "")


def text(label: str, help_text: str = "", placeholder: str = "", lines: int = 0, **options: Any) -> forms.CharField:
    attributes = {"autocomplete": "off", "spellcheck": "false", "placeholder": placeholder}
    widget = forms.Textarea(attributes | {"rows": str(lines)}) if lines else _Line(attributes)
    return _Text(label=label, help_text=help_text, widget=widget, **{"required": False, **options})


def refuse_thousands(typed: str) -> None:
    """For a whole number, where the service would read 1.000 as 1."""
    if found := _THOUSANDS.match(typed.strip()):
        raise forms.ValidationError(f"{found[0]} could be {found[1]} or {found[1]}000. Leave out the point.")


def count(label: str, help_text: str = "", placeholder: str = "") -> forms.CharField:
    return text(label, help_text, placeholder, validators=[refuse_thousands])


def choice(label: str, options: Iterable[str], help_text: str = "", **more: Any) -> forms.ChoiceField:
    choices = [(option, option) for option in options]
    return forms.ChoiceField(label=label, choices=choices, help_text=help_text, **{"required": False, **more})


def offer(field: forms.Field, options: Iterable[str]) -> None:
    assert isinstance(field, forms.ChoiceField)
    field.choices = [(option, option) for option in dict.fromkeys(options)]


def rows_of(data: Any, table: str, columns: Sequence[str], boxes: Sequence[str] = ()) -> list[Row]:
    """The rows of a table whose inputs repeat their names. `boxes` are the columns that are check boxes."""
    sent = {column: data.getlist(f"{table}.{column}") for column in columns}
    count = min(map(len, sent.values()))
    sent |= {column: _ticks(data.getlist(f"{table}.{column}")) + [""] * count for column in boxes}
    return [{column: with_plain_breaks(cells[row]) for column, cells in sent.items()} for row in range(count)]


def _ticks(sent: Iterable[str]) -> list[str]:
    """A box that is not ticked sends nothing, so each row sends an empty value before its box."""
    found: list[str] = []
    for value in sent:
        if value and found:
            found[-1] = value
        else:
            found.append(value)
    return found


class _Rows(forms.Widget):
    def __init__(self, columns: Sequence[str]) -> None:
        super().__init__()
        self.columns = columns

    def value_from_datadict(self, data: Mapping[str, Any], files: Any, name: str) -> list[Row]:
        return rows_of(data, name, self.columns)


class Rows(forms.Field):
    """A table that the page's own template draws. A row in which nothing was typed does not count."""

    is_drawn_by_page = True

    def __init__(self, *columns: str, menus: Sequence[str]) -> None:
        """`menus` are the columns that always have a value."""
        super().__init__(widget=_Rows(columns), required=False)
        self._typed = [column for column in columns if column not in menus]

    def to_python(self, value: Any) -> list[Row]:
        rows = [row for row in value or () if any(row.get(column, "").strip() for column in self._typed)]
        return [{column: with_plain_breaks(cell) for column, cell in row.items()} for row in rows]
