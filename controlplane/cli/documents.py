"""YAML and JSON documents.

YAML's own guesses would turn 007 into 7 and `no` into false. So a scalar stays text, unless it is null or a whole
number as JSON spells it, and the server reads that text as its field requires. Where the field has no type,
`yaml_values` reads it.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from controlplane.cli import untyped
from controlplane.cli.files import MOST_BYTES
from controlplane.cli.yaml_values import Unquoted
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, quote

Place = tuple[str, ...]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")
_WHOLE_LINE_COMMENT = re.compile(r"^[ \t]*(#|//).*", re.MULTILINE)  # no string in JSON spans lines
_BARE_PLACEHOLDER = re.compile(r"""^(?:[^"']|"[^"]*"|'[^']*')*?\{\{ *[A-Za-z_]""")  # outside quotes
_BARE_STAR = re.compile(r"[:,\[-] *\*(?!\w)")  # and no alias
_HOLDS_PARAMETERS = {"default", "params", "items"}
_SECTIONS = "some of queues, apps, policies, workflows and schedules. See `mulligan export`."


class Document:
    def __init__(self, text: str, of_items: bool = False, holds: str = _SECTIONS) -> None:
        self._within = ("items",) if of_items else ()
        self.lines: dict[str, int] = {}  # by dotted field
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0  # with its aliases written out
        self._line = 1
        if (bare := _WHOLE_LINE_COMMENT.sub("", text)).lstrip().startswith(("{", "[")):
            text = bare
            self.content = values.load_json(text.encode())
            with suppress(BadValue):  # only for the lines: nearly all JSON is YAML
                self._parse(text.replace("\t", " "))
        else:
            self.content = self._parse(text)
        if of_items:
            values.sequence(self.content)
        elif not isinstance(self.content, dict):
            raise BadValue(f"It must hold {holds}")

    def locate(self, field: str) -> tuple[int, str]:
        """The line of the field or, if it is missing, of what should hold it."""
        holder = field
        while holder and holder not in self.lines:
            holder = holder.rpartition(".")[0]
        return self.lines.get(holder, 1), field

    def _parse(self, text: str) -> Any:
        found = None
        try:
            events = yaml.parse(text, _LOADER)
            for event in events:
                if isinstance(event, yaml.NodeEvent):
                    value = self._value(event, events, ())
                    if found and value:
                        raise BadValue("A second document ends here. Put it in a file of its own.")
                    found = found or value
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else self._line
            hint = " Indent with spaces, not tabs." if "\t" in "".join(text.split("\n")[line - 1 : line]) else ""
            if _BARE_PLACEHOLDER.search("".join(text.split("\n")[line - 1 : line])):
                hint = ' A value with {{...}} in it needs quotes, as in "{{name}}.csv".'
            if _BARE_STAR.search("".join(text.split("\n")[line - 1 : line])):
                hint = ' A value that begins with * needs quotes, as in "*/5 * * * *".'
            if "\N{NO-BREAK SPACE}" in "".join(text.split("\n")[max(0, line - 2) : line]):
                hint = " There is a no-break space in or above this line. Make it a plain space."
            raise BadValue(f"Line {line}: Not valid YAML: {error.problem}.{hint}") from None
        except yaml.YAMLError as error:
            raise BadValue(f"Not valid YAML: {str(error).splitlines()[0]}.") from None
        except BadValue as error:
            raise BadValue(f"Line {self._line}: {error}") from None
        values.check_nesting(found)
        return found

    def _value(self, event: Any, events: Iterator[Any], place: Place) -> Any:
        self._line, size_before = event.start_mark.line + 1, self._size
        self.lines.setdefault(".".join(place), self._line)
        if len(place) > values.MAX_NESTING:
            raise BadValue(f"It is nested more than {values.MAX_NESTING} levels deep.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise BadValue(f"There is no anchor for *{event.anchor}. If it is text, put it in quotes.")
            value, size = self._anchors[event.anchor]
            self._grow(size)
            return value
        if event.tag and not event.tag.endswith(":str"):
            raise BadValue(f"The tag {event.tag} is not supported. If it is text, put it in quotes.")
        self._grow(len(getattr(event, "value", "")) + 3)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else _plain(event.value, self._within + place)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(events), yaml.SequenceEndEvent):
                value.append(self._value(item, events, (*place, str(len(value)))))
        else:
            value = self._mapping(events, place)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _mapping(self, events: Iterator[Any], place: Place) -> dict[str, Any]:
        found: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(key := next(events), yaml.MappingEndEvent):
            self._line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarEvent):
                name = getattr(next(events), "value", "") if isinstance(key, yaml.MappingStartEvent) else ""
                example = quote(f"{{{{{name or 'name'}}}}}")
                raise BadValue(f"A name must be plain text. A placeholder needs quotes, as in {example}.")
            if key.value in found:
                raise BadValue(f"{quote(key.value)} is given twice. Keep one.")
            self._grow(len(key.value) + 3)
            self.lines[".".join((*place, key.value))] = self._line
            value = self._value(next(events), events, (*place, key.value))
            if key.value != "<<" or key.style:
                found[key.value] = value
                continue
            for other in value if isinstance(value, list) else [value]:
                merged = values.mapping(other) | merged
        return merged | found

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > MOST_BYTES:
            raise BadValue("With its aliases written out, it is larger than 10 MiB.")


def _plain(text: str, place: Place) -> Any:
    if text in ("", "~", "null", "Null", "NULL"):
        return None
    if _INTEGER.fullmatch(text):
        return int(text)
    # The items of a list parameter have no declared type.
    is_item = place and place[-1].isdigit() and _HOLDS_PARAMETERS.intersection(place)
    return float(text) if is_item and values.is_numeral(text) and repr(float(text)) == text else Unquoted(text)


class _Writer(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """YAML would leave 1e-3 without quotes, which is read back as a number."""
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if untyped.scalar(text) == text else "'")


_Writer.add_representer(str, _Writer.represent_text)


def write(content: object, as_json: bool = False) -> str:
    if as_json:
        return json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    text = yaml.dump(content, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=120)
    # Written as they are, these would be read back as line breaks.
    return (
        yaml.dump(content, Dumper=_Writer, sort_keys=False, width=120)
        if re.search("[\x85\u2028\u2029]", text)
        else text
    )
