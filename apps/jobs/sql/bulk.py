"""Inserts and updates of many rows at once, in place of `bulk_create` and `bulk_update`."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

import msgspec
from django.core.exceptions import FieldDoesNotExist
from django.db import DEFAULT_DB_ALIAS, connection, connections, models, transaction

from apps.common.database import on_postgresql
from apps.jobs.sql.statements import Statement, fetch, listed, one_of

Update = tuple[Collection[models.Model], Sequence[str]]  # rows, and the fields to write


def insert(rows: Sequence[models.Model]) -> None:
    """For models with no bytes and no automatic values. The rows get their ids."""
    write(inserts=[rows])


def update(rows: Collection[models.Model], field_names: Sequence[str]) -> None:
    write(updates=[(rows, field_names)])


def write(updates: Iterable[Update] = (), inserts: Iterable[Sequence[models.Model]] = ()) -> None:
    """On PostgreSQL it is one statement, so no part may depend on another, or name the same row."""
    updates, inserts = [part for part in updates if part[0]], list(filter(None, inserts))
    if not on_postgresql():
        for part in updates:
            _update_each(*part)
        for rows in inserts:
            _insert_into_sqlite(rows)
    elif parts := [*map(_insertion, inserts), *(_update(*part) for part in updates)]:
        steps = ", ".join(f"part{number} AS ({sql})" for number, (sql, _) in enumerate(parts))
        new_ids = ", ".join(f"ARRAY(SELECT id FROM part{number})" for number in range(len(inserts)))
        [found] = fetch(f"WITH {steps} SELECT {new_ids}", [param for _, own in parts for param in own])
        for rows, ids in zip(inserts, found, strict=True):
            _note_ids(rows, ids)


def _complete_links(rows: Sequence[models.Model]) -> None:
    """Those to a row that had no id yet when they were set."""
    for link in (field for field in _fields(type(rows[0])) if field.is_relation):
        for row in rows:
            if vars(row)[link.attname] is None and (other := link.get_cached_value(row, None)):
                vars(row)[link.attname] = other.pk


def _note_ids(rows: Sequence[models.Model], ids: Iterable[int]) -> None:
    for row, new_id in zip(rows, ids, strict=True):
        vars(row)["id"], row._state.adding, row._state.db = new_id, False, "default"


def _insertion(rows: Sequence[models.Model]) -> Statement:
    _complete_links(rows)
    fields = _fields(type(rows[0]))
    columns, (source, params) = _columns(fields), _as_table(rows, fields)
    return f"INSERT INTO {rows[0]._meta.db_table} ({columns}) SELECT {columns} FROM {source} RETURNING id", params


def _update(rows: Collection[models.Model], field_names: Sequence[str]) -> Statement:
    model = type(next(iter(rows)))
    table, fields = model._meta.db_table, _fields(model, ("id", *field_names))
    source, params = _as_table(rows, fields)
    assignments = ", ".join(f'"{field.column}" = new."{field.column}"' for field in fields[1:])
    wanted = f"{table}.id = new.id AND {one_of(f'{table}.id')}"  # ANY keeps the planner on the index
    return f"UPDATE {table} SET {assignments} FROM {source} WHERE {wanted}", [*params, listed([r.pk for r in rows])]


def _insert_into_sqlite(rows: Sequence[models.Model]) -> None:
    _complete_links(rows)
    table, fields = rows[0]._meta.db_table, _fields(type(rows[0]))
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        blanks = ", ".join(["%s"] * len(fields))
        cursor.executemany(f"INSERT INTO {table} ({_columns(fields)}) VALUES ({blanks})", _as_records(rows, fields))
        [(last,)] = fetch("SELECT last_insert_rowid()")
    _note_ids(rows, range(last - len(rows) + 1, last + 1))  # SQLite has one writer at a time


def _update_each(rows: Collection[models.Model], field_names: Sequence[str]) -> None:
    model = type(next(iter(rows)))
    fields = _fields(model, (*field_names, "id"))
    assignments = ", ".join(f'"{field.column}" = %s' for field in fields[:-1])
    with connection.cursor() as cursor:
        cursor.executemany(f"UPDATE {model._meta.db_table} SET {assignments} WHERE id = %s", _as_records(rows, fields))


def _as_records(rows: Collection[models.Model], fields: Sequence[Any]) -> list[tuple[Any, ...]]:
    """For SQLite, where every other writer waits meanwhile. A column that is alike in all rows is converted once."""
    database, records, columns = connections[DEFAULT_DB_ALIAS], list(map(vars, rows)), []
    for field in fields:
        if _is_alike(records, field.attname):
            columns.append([field.get_db_prep_save(records[0][field.attname], database)] * len(records))
        else:
            columns.append([field.get_db_prep_save(record[field.attname], database) for record in records])
    return list(zip(*columns, strict=True))


def _as_table(rows: Collection[models.Model], fields: Sequence[Any]) -> Statement:
    """For PostgreSQL: the rows as a table named `new`. Most columns are alike in all, and those are sent once."""
    encode, records = msgspec.json.encode, list(map(vars, rows))
    alike = [field for field in fields[1:] if _is_alike(records, field.attname)] if len(records) > 1 else []
    varying = [field for field in fields if field.attname not in shared] if (shared := _names(alike)) else fields
    names = _names(varying)
    source = f"SELECT * FROM json_to_recordset(%s) AS own({_declarations(varying)})"
    params = [encode([{name: record[name] for name in names} for record in records]).decode()]
    if alike:
        source += f", json_to_record(%s) AS shared({_declarations(alike)})"
        params.append(encode({name: records[0][name] for name in shared}).decode())
    return f"({source}) new", params


def _is_alike(records: Sequence[dict[str, Any]], name: str) -> bool:
    if records[0][name] != records[-1][name]:
        return False
    values = list(map(itemgetter(name), records))
    return msgspec.json.encode(values) == msgspec.json.encode(values[:1] * len(values))  # to Python, 1 equals true


@cache
def _fields(model: type[models.Model], names: tuple[str, ...] = ()) -> list[Any]:
    """By default all but the id."""
    stored = {name: field for field in model._meta.concrete_fields for name in (field.name, field.attname)}
    if unknown := set(names) - stored.keys():
        raise FieldDoesNotExist(f"{model.__name__} has no stored field named {min(unknown)!r}.")
    return [stored[name] for name in names] or [f for f in model._meta.concrete_fields if not f.primary_key]


def _names(fields: Iterable[Any]) -> list[str]:
    return [field.attname for field in fields]


def _columns(fields: Iterable[Any]) -> str:
    return ", ".join([f'"{field.column}"' for field in fields])


def _declarations(fields: Iterable[Any]) -> str:
    return ", ".join(map(_declaration, fields))


@cache
def _declaration(field: Any) -> str:
    return f'"{field.column}" {field.db_type(connection)}'
