"""A job's parameters, from NAME=VALUE on the command line."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

from controlplane.cli import untyped
from controlplane.cli.columns import Columns
from controlplane.cli.common import say
from controlplane.cli.items import read_pairs
from controlplane.cli.slips import note_policy_keys
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import BadValue, FieldErrors, quote
from mulligan import Refused

if TYPE_CHECKING:
    from mulligan import Client


def read_params(pairs: Iterable[str], flag: str, describe: Callable[[], Columns | None]) -> dict[str, Any]:
    """Text stays text for the server to read, unless the app has no type for it. `describe` may cost a request."""
    errors, describe = FieldErrors(), cache(describe)
    found: dict[str, Any] = {}
    for written, text in read_pairs(pairs, flag, "source=a.png", keeps_spaces=True).items():
        name, stated = untyped.split_type(written)
        with errors.at(f"{flag} {name}".strip()):
            if name in found:
                raise BadValue("It is given twice. Keep one.")
            if ":" in name:
                plain = name.partition(":")[0]
                raise BadValue(f"There is no such type. Give {plain}:text=, {plain}:number= or {plain}:json=.")
            found[name] = untyped.read_stated(stated, text) if stated else _read(name, text, describe)
    errors.raise_any()
    note_policy_keys(found)
    return found


def _read(name: str, text: str, describe: Callable[[], Columns | None]) -> Any:
    def is_untyped() -> bool:
        return bool((columns := describe()) and columns.is_untyped(name))

    try:
        value = untyped.read(text)
    except BadValue as error:
        if not is_untyped():
            return text
        raise BadValue(f"{error} Put JSON in single quotes for the shell. For text, give {name}:text=VALUE.") from None
    if value != text:
        return value if is_untyped() else text
    if untyped.seems_typed(text) and is_untyped():
        other = f"{name}=null" if text == "None" else f"{name}:number={text.replace(',', '.')}"
        say(f"{name}: {quote(text)} is passed as text. To choose, give {name}:text={text} or {other}.")
    return text


def describe_app(client: "Client", app: str) -> dict[str, Any] | None:
    """None if it is not found: the refusal of the submission says better why."""
    return _describe(client, "apps", names.app, app)


def describe_workflow(client: "Client", workflow: str) -> dict[str, Any] | None:
    return _describe(client, "workflows", names.workflow, workflow)


def _describe(client: "Client", section: str, read_name: Callable[[object], str], name: str) -> dict[str, Any] | None:
    from mulligan.client import route

    try:
        return dict(client.call("GET", route(section, read_name(name))))
    except BadValue:
        pass
    except Refused as refusal:
        if refusal.status != 404:
            raise
    return None
