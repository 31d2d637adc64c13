"""Reading and writing several values in one field. What could be read in two ways is refused."""

import csv
import io
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping

from controlplane.core.parsing.errors import BadValue, quote

_QUOTED_OR_ESCAPED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\[ \t]+\n|\\.""", re.DOTALL)
_LOOKALIKE = re.compile(r"[\u2018\u201c-\u201e]|[^\S \t\r\n]")  # of a quote or a space, as documents have them

# A value that begins with a quote is read as a shell would. Any other keeps its quotes and backslashes.
_QUOTED = r"""(?P<quoted>(?:'[^']*'|"(?:\\.|[^"\\])*")+)"""
_PAIR = re.compile(
    rf"""(?P<name>[^\s=,'"]+)=(?:{_QUOTED}(?=[\s,]|\Z)|(?!['"])(?P<bare>\S*?)(?=,?(?:\s|\Z)))[\s,]*""", re.DOTALL
)
_VARIABLE = re.compile(
    rf"""(?:\#[^\n]* | (?:export[ ]+)? (?P<name>[^\s='"]+) [ \t]*=
            (?:[ \t]*{_QUOTED}[ \t]* | (?![ \t]*['"])(?P<bare>[^\n]*))
        )(?:\n\s*|\Z)""",
    re.DOTALL | re.VERBOSE,
)
_SECOND_PAIR = re.compile(r",[\w./-]+=")
_SECOND_VARIABLE_OR_COMMENT = re.compile(r"\s(\w+ *=|#)")


def read_command(typed: str) -> list[str]:
    """Split as a shell would, with nothing expanded."""
    if "\n" in _QUOTED_OR_ESCAPED.sub("", typed):
        raise BadValue(
            "A second line would only give the first more arguments. If that is meant, end the line with \\. "
            "For several commands, give sh -c 'FIRST && SECOND'."
        )
    return _words(typed)


def read_paths(typed: str) -> list[str]:
    """With spaces or commas between."""
    return _words(typed, also_between=",")


def write_paths(paths: Iterable[str]) -> str:
    return " ".join(map(_quoted, paths))


def read_tags(typed: str) -> list[str]:
    """With commas between, since a tag may hold spaces. One that holds a comma is in double quotes."""
    lines = csv.reader(io.StringIO(typed), skipinitialspace=True, strict=True)
    try:
        return [tag.strip() for line in lines for tag in line if tag.strip()]
    except csv.Error:
        raise BadValue('A tag that begins with a quote must end with one, as in "a, b", c.') from None


def write_tags(tags: Iterable[str]) -> str:
    return ", ".join('"{}"'.format(tag.replace('"', '""')) if set(tag) & set(',"\r\n') else tag for tag in tags)


def read_pairs(typed: str) -> dict[str, str]:
    """NAME=VALUE, with a space between, or a comma and a space."""
    pairs = _matches(_PAIR, typed, "Give NAME=VALUE, with quotes around a value that has spaces.")
    return _by_name(pairs, _SECOND_PAIR, "a space before the rest")


def read_variables(typed: str) -> dict[str, str]:
    """NAME=VALUE, one on each line, as in a .env file."""
    lines = [line for line in _matches(_VARIABLE, typed, "Give NAME=VALUE, one on each line.") if line["name"]]
    for line in lines:
        if (line["quoted"] or "").startswith('"') and "\\n" in line["quoted"]:
            raise BadValue(f"In {line['name']}, \\n may mean a line break. Type one, or use single quotes to keep it.")
    return _by_name(lines, _SECOND_VARIABLE_OR_COMMENT, "the rest on a line of its own")


def write_pairs(pairs: Mapping[str, str], between: str = " ") -> str:
    return between.join(f"{name}={_quoted(value)}" for name, value in pairs.items())


def _matches(entry: re.Pattern[str], typed: str, advice: str) -> Iterator[re.Match[str]]:
    position = 0
    while position < len(typed):
        if not (found := entry.match(typed, position)):
            raise BadValue(f"{quote(typed[position:].splitlines()[0])} cannot be read. {advice}")
        yield found
        position = found.end()


def _by_name(entries: Iterable[re.Match[str]], more: re.Pattern[str], apart: str) -> dict[str, str]:
    """`more` finds what may not be a part of a value, and `apart` says how to set that apart."""
    found = {}
    for entry in entries:
        name, bare = entry["name"], entry["bare"] or ""
        if name in found:
            raise BadValue(f"{name} is given twice. Keep one.")
        _refuse_lookalikes(bare)
        if more.search(bare):
            raise BadValue(f"It is not clear where the value of {name} ends. Put quotes around it all, or {apart}.")
        found[name] = _words(entry["quoted"])[0] if entry["quoted"] else bare.strip()
    return found


def _words(typed: str, also_between: str = "") -> list[str]:
    _refuse_lookalikes(_QUOTED_OR_ESCAPED.sub("", typed))
    words = shlex.shlex(_QUOTED_OR_ESCAPED.sub(_without_continuation, typed), posix=True)
    words.whitespace, words.whitespace_split, words.commenters = words.whitespace + also_between, True, ""
    try:
        return list(words)
    except ValueError as error:
        raise BadValue(f"{error}.") from None


def _without_continuation(part: re.Match[str]) -> str:
    if part[0].startswith("'"):
        return part[0]
    return " " if part[0].endswith("\n") else re.sub(r"(\\\\)|\\\n", r"\1", part[0])


def _refuse_lookalikes(unquoted: str) -> None:
    if odd := _LOOKALIKE.search(unquoted):
        found = "an unusual space" if odd[0].isspace() else "a curly quote"
        advice = "Type a plain one in its place, or put plain quotes around it if it is meant."
        raise BadValue(f"This holds {found} (U+{ord(odd[0]):04X}). {advice}")


def _quoted(value: str) -> str:
    """Also for a comma, which a shell would not mind."""
    return f"'{value}'" if "," in value and shlex.quote(value) == value else shlex.quote(value)
