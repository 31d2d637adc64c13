"""Rows without the ORM, for the busiest paths. It takes longer to build such a query than the query runs."""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar

import msgspec
from django.db import connection, models
from django.db.models.base import ModelState

from apps.common.statements import Records, Statement, fetch, on_postgresql

Row = TypeVar("Row", bound=models.Model)


def select(model: type[Row], condition: str, params: Sequence[Any] = (), lock: bool = False) -> list[Row]:
    """Whole rows. `condition` is SQL, and may end with an order and a limit."""
    locking = " FOR NO KEY UPDATE" if lock and on_postgresql() else ""
    return read(model, fetch(*query(model, condition + locking, params)))


def query(model: type[models.Model], condition: str, params: Sequence[Any] = ()) -> Statement:
    """For `fetch` or `fetch_each`; `read` makes rows of what it finds."""
    return f"{_plan(model)[0]} WHERE {condition}", params


def read(model: type[Row], records: Records) -> list[Row]:
    (_, names, readers), found = _plan(model), []
    blank = dict.fromkeys([*names, "_state"])  # to copy it is quicker than to grow one
    for record in records:
        row, values, state = model.__new__(model), blank.copy(), ModelState()
        values.update(zip(names, record, strict=True))
        for name, convert in readers:
            if (stored := values[name]) is not None:
                values[name] = convert(stored)
        state.db, state.adding, state.fields_cache = "default", False, {}
        row.__dict__, values["_state"] = values, state
        found.append(row)
    return found


def with_linked(model: type[Row], name: str, column: str, value: str) -> Row | None:
    """The row with this value in a unique column, together with the row to which its link `name` leads."""
    field: Any = model._meta.get_field(name)
    (own, names, _), (other, _, _) = _plan(model), _plan(field.related_model)
    joined = f"SELECT * FROM ({own} WHERE {column} = %s) own JOIN ({other}) other ON other.id = own.{field.column}"
    for record in fetch(joined, [value]):
        [row], [linked] = read(model, [record[: len(names)]]), read(field.related_model, [record[len(names) :]])
        link(row, name, linked)
        return row
    return None


def among(model: type[Row], column: str, values: Collection[Any], lock: bool = False) -> list[Row]:
    """In the order of their ids."""
    return select(model, f"{one_of(column)} ORDER BY id", [listed(values)], lock) if values else []


def named(model: type[Row], column: str, names: Collection[str], also: str = "true") -> list[Row]:
    """For a few names, which must be storable."""
    return select(model, f"{column} IN ({', '.join(['%s'] * len(names))}) AND {also}", list(names)) if names else []


def new(model: type[Row], **values: Any) -> Row:
    """As `model(**values)`, in a fraction of the time. Related rows may be given, but no other properties."""
    plain, makers, links = _defaults(model)
    row, state = model.__new__(model), ModelState()
    state.fields_cache = related = {name: values.pop(name) for name in links.keys() & values.keys()}
    row.__dict__ = own = {**plain, **values, "_state": state}
    for name in makers.keys() - values.keys():
        own[name] = makers[name]()
    for name, other in related.items():
        own[links[name]] = other and other.pk
    return row


@cache
def _defaults(model: type[models.Model]) -> tuple[dict[str, Any], dict[str, Callable[[], Any]], dict[str, str]]:
    fields = model._meta.concrete_fields
    makers = {f.attname: f.default for f in fields if f.has_default() and callable(f.default)}
    plain = {f.attname: f.get_default() for f in fields if f.attname not in makers}
    return plain, makers, {f.name: f.attname for f in fields if f.is_relation}


def link(row: models.Model, name: str, other: models.Model) -> None:
    """As `setattr`, for the row that its column names already."""
    row._state.fields_cache[name] = other


def twin(row: Row) -> Row:
    """A shallow copy, without the pickling protocol that `copy` goes through."""
    other, state = type(row).__new__(type(row)), ModelState()
    state.db, state.adding, state.fields_cache = row._state.db, row._state.adding, {}
    other.__dict__ = {**vars(row), "_state": state}
    return other


def one_of(column: str) -> str:
    """For integers: a condition whose parameter is what `listed` gives."""
    return f"{column} = ANY(%s::bigint[])" if on_postgresql() else f"{column} IN (SELECT value FROM json_each(%s))"


def listed(values: Collection[Any]) -> Any:
    numbers = msgspec.json.encode(list(values)).decode()
    return f"{{{numbers[1:-1]}}}" if on_postgresql() else numbers


def moment(stored: datetime | str) -> datetime:
    """SQLite gives no zone, and text for anything but a plain column."""
    found = datetime.fromisoformat(stored) if isinstance(stored, str) else stored
    return found if found.tzinfo else found.replace(tzinfo=UTC)


@cache
def _plan(model: type[models.Model]) -> tuple[str, list[str], list[tuple[str, Callable[[Any], Any]]]]:
    fields, name = model._meta.concrete_fields, connection.ops.quote_name
    readers: dict[type, Callable[[Any], Any]] = {models.JSONField: msgspec.json.decode}
    readers |= {models.DateTimeField: datetime.fromisoformat}
    if not on_postgresql():
        readers |= {models.BooleanField: bool, models.DateTimeField: moment}
    # Times come as text, because Django's own readers for them are slow.
    columns = [name(str(field.column)) for field in fields]
    cells = [
        f"CAST({c} AS text)" if type(f) is models.DateTimeField else c for c, f in zip(columns, fields, strict=True)
    ]
    statement = f"SELECT {', '.join(cells)} FROM {name(model._meta.db_table)}"
    return statement, [f.attname for f in fields], [(f.attname, readers[type(f)]) for f in fields if type(f) in readers]
