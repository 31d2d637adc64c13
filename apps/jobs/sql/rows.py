"""Reading, creating and copying model instances, in less time than Django takes."""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar

import msgspec
from django.db import connection, models
from django.db.models.base import ModelState

from apps.common.database import on_postgresql
from apps.jobs.sql.statements import Records, Statement, fetch, listed, one_of

Row = TypeVar("Row", bound=models.Model)


def by_id(model: type[Row], ids: Collection[int | None], locking: str = "") -> list[Row]:
    """In the order of their ids."""
    return read(model, fetch(*query(model, f"{one_of('id')} ORDER BY id {locking}", [listed(ids)]))) if ids else []


def query(model: type[models.Model], condition: str, params: Sequence[Any] = ()) -> Statement:
    """A SELECT of whole rows, for `fetch` or `fetch_each`. `read` turns what it finds into instances."""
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


def new(model: type[Row], **values: Any) -> Row:
    """As `model(**values)`. Related rows may be given, but no other properties."""
    plain, makers, links, known = _defaults(model)
    if not known.issuperset(values):
        raise TypeError(f"{model.__name__} has no stored field named {min(values.keys() - known)!r}.")
    row, state = model.__new__(model), ModelState()
    state.fields_cache = related = {name: values.pop(name) for name in links.keys() & values.keys()}
    row.__dict__ = own = {**plain, **values, "_state": state}
    for name in makers.keys() - values.keys():
        own[name] = makers[name]()
    for name, other in related.items():
        own[links[name]] = other and other.pk
    return row


@cache
def _defaults(
    model: type[models.Model],
) -> tuple[dict[str, Any], dict[str, Callable[[], Any]], dict[str, str], set[str]]:
    fields = model._meta.concrete_fields
    makers = {f.attname: f.default for f in fields if f.has_default() and callable(f.default)}
    plain = {f.attname: f.get_default() for f in fields if f.attname not in makers}
    links = {f.name: f.attname for f in fields if f.is_relation}
    return plain, makers, links, {*plain, *makers, *links}


def copy(row: Row) -> Row:
    """A shallow copy, without the pickling protocol that `copy` goes through."""
    other, state = type(row).__new__(type(row)), ModelState()
    state.db, state.adding, state.fields_cache = row._state.db, row._state.adding, {}
    other.__dict__ = {**vars(row), "_state": state}
    return other


def to_datetime(stored: datetime | str) -> datetime:
    """SQLite gives no zone, and text for anything but a plain column."""
    found = datetime.fromisoformat(stored) if isinstance(stored, str) else stored
    return found if found.tzinfo else found.replace(tzinfo=UTC)


@cache
def _plan(model: type[models.Model]) -> tuple[str, list[str], list[tuple[str, Callable[[Any], Any]]]]:
    left_out, name = getattr(model, "read_on_demand", ()), connection.ops.quote_name
    fields = [field for field in model._meta.concrete_fields if field.name not in left_out]
    readers: dict[type, Callable[[Any], Any]] = {models.JSONField: msgspec.json.decode}
    readers |= {models.DateTimeField: datetime.fromisoformat}
    if not on_postgresql():
        readers |= {models.BooleanField: bool, models.DateTimeField: to_datetime}
    # Times come as text, because Django's own readers for them are slow.
    columns = [name(str(field.column)) for field in fields]
    cells = [
        f"CAST({c} AS text)" if type(f) is models.DateTimeField else c for c, f in zip(columns, fields, strict=True)
    ]
    statement = f"SELECT {', '.join(cells)} FROM {name(model._meta.db_table)}"
    return statement, [f.attname for f in fields], [(f.attname, readers[type(f)]) for f in fields if type(f) in readers]
