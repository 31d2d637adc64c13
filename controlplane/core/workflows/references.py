"""References such as {{steps.extract.result.files}}: finding them in a step, and putting values in their place."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec

from controlplane.core.commands.parameters import as_text
from controlplane.core.parsing.errors import BadValue, FieldErrors, quote, suggest
from controlplane.core.parsing.units import format_count, format_size

OF_STEP = ("result", "results", "state", "reason", "job")
OF_RUN = ("id", "workflow", "scheduled_at")
_NAMED_BY = {"params": 2, "steps": 3, "item": 1, "run": 2}  # how many parts name the value; the rest lead into it

# {{{{text}}}} stands for {{text}}. Other braces, as in {{.Id}}, are plain text.
_REFERENCE = re.compile(r"\{\{(?P<escaped>\{\{[^{}]*\}\})\}\}|\{\{(?= *[A-Za-z_])(?P<path>[^{}]*)\}\}")
_PART = re.compile(r"""\.([\w-]+)|\[([0-9]+)\]|\["([^"]*)"\]|\['([^']*)'\]""")
_LONGEST_PATH = 1000
_INDEX = re.compile("[0-9]{1,9}")


@dataclass(frozen=True, slots=True)
class Reference:
    text: str
    source: tuple[str, ...]  # such as ("steps", "extract", "result")
    path: tuple[str, ...]  # into that value

    def __str__(self) -> str:
        return f"{{{{{self.text}}}}}"

    @property
    def step(self) -> str | None:
        return self.source[1] if self.source[0] == "steps" else None

    @property
    def is_item(self) -> bool:
        return self.source == ("item",)


@lru_cache(maxsize=4096)
def _parse(text: str) -> Reference:
    shown, parts, position = quote(f"{{{{{text}}}}}"), list[str](), 0
    if len(text) > _LONGEST_PATH:
        raise BadValue(f"{shown} is too long. A path has at most {_LONGEST_PATH:,} characters.")
    while position <= len(text):
        if not (part := _PART.match(f".{text}", position)):
            raise BadValue(f"{shown} is not a path. There are no expressions: give names, with dots between them.")
        parts.append(part[part.lastindex or 0])
        position = part.end()
    root = parts[0]
    if root not in _NAMED_BY:
        raise BadValue(
            f"{shown} refers to nothing. Begin with params, steps, item or run, "
            "or double the braces to keep them as text."
        )
    source, path = tuple(parts[: _NAMED_BY[root]]), tuple(parts[_NAMED_BY[root] :])
    if len(source) < _NAMED_BY[root]:
        example = {"params": "params.NAME", "steps": "steps.NAME.result", "run": "run.id"}[root]
        raise BadValue(f"{shown} is not complete. Give a path such as {{{{{example}}}}}.")
    known = {"steps": OF_STEP, "run": OF_RUN}.get(root)
    if known and source[-1] not in known:
        noun = root.removesuffix("s")
        raise BadValue(f"{shown}: a {noun} has no {quote(source[-1])}.{suggest(source[-1], known)}")
    return Reference(text, source, path)


def find(value: object, errors: FieldErrors, field: str = "") -> Iterator[tuple[str, Reference]]:
    """Each reference in a JSON value, after the field that holds it. Those that cannot be read go to `errors`."""
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            place = f"{field}.{key}" if field else str(key)
            if isinstance(key, str) and any(match["path"] for match in _REFERENCE.finditer(key)):
                errors.add(place, "A name cannot hold a reference. Only a value can.")
            yield from find(child, errors, place)
    elif isinstance(value, str):
        for match in _REFERENCE.finditer(value):
            if match["path"]:
                with errors.at(field):
                    yield field, _parse(match["path"].strip())


def within(value: object) -> list[Reference]:
    """Those in a value that has been checked."""
    return [reference for _, reference in find(value, FieldErrors())]


def stands_alone(value: object) -> bool:
    return isinstance(value, str) and bool((match := _REFERENCE.fullmatch(value)) and match["path"])


def follow(reference: Reference, value: Any) -> Any:
    """The part of its source's value that a reference names."""
    for depth, part in enumerate(reference.path):
        if isinstance(value, dict) and part in value:
            value = value[part]
        elif isinstance(value, list) and _INDEX.fullmatch(part) and int(part) < len(value):
            value = value[int(part)]
        else:
            reached = ".".join((*reference.source, *reference.path[:depth]))
            raise BadValue(f"{reference} leads nowhere: {reached} {_lack(value, part)}")
    return value


def _lack(value: object, part: str) -> str:
    if isinstance(value, dict):
        return f"has no {quote(part)}.{suggest(part, [name[:100] for name in list(value)[:200]])}"
    if isinstance(value, list):
        return f"is a list of {format_count(len(value), 'item')}, which has no {quote(part)}."
    return f"is {quote(value)}, which has no {quote(part)}."


class Budget:
    """The bytes of JSON that a step may still take into memory."""

    def __init__(self, most: int) -> None:
        self._most, self.left = most, most

    def charge(self, value: Any, what: str) -> None:
        self.left -= len(msgspec.json.encode(value))
        if self.left < 0:
            raise BadValue(f"With {what}, the step's values pass {format_size(self._most)}, which is the limit.")


class Renderer:
    """Puts values in place of references, and charges each to a budget. A value is never expanded again."""

    def __init__(self, source: Callable[[Reference], Any], budget: Budget) -> None:
        self._source, self.budget = source, budget

    def render(self, value: Any, item: Any = None) -> Any:
        """Raises `Invalid` for a list or an object, with the field of each reference that failed."""
        if isinstance(value, str):
            return self._render_text(value, item)
        if not isinstance(value, dict | list):
            return value
        errors, found = FieldErrors(), {}
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            with errors.at(str(key)):
                found[key] = self.render(child, item)
            if errors.found and self.budget.left < 0:
                break
        errors.raise_any()
        return found if isinstance(value, dict) else list(found.values())

    def _render_text(self, text: str, item: Any) -> Any:
        if stands_alone(text):
            return self._value(text[2:-2], item)
        return _REFERENCE.sub(lambda match: match["escaped"] or as_text(self._value(match["path"], item)), text)

    def _value(self, path: str, item: Any) -> Any:
        reference = _parse(path.strip())
        value = follow(reference, item if reference.is_item else self._source(reference))
        self.budget.charge(value, str(reference))
        return value
