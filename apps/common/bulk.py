"""Set-wise writes. Django's own build an expression for every row and field, which costs more than the write."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

import msgspec
from django.db import connection, models

from apps.common.rows import listed, one_of


def insert(rows: Sequence[models.Model]) -> None:
    """For models with no bytes and no automatic values. The rows get their ids."""
    if not rows:
        return
    meta, name = rows[0]._meta, connection.ops.quote_name
    if connection.vendor != "postgresql":
        meta.model._default_manager.bulk_create(rows, 1000)
        return
    fields: list[Any] = [field for field in meta.concrete_fields if not field.primary_key]
    for link in (field for field in fields if field.is_relation):
        for row in rows:  # to a row that had no id yet when it was set
            if vars(row)[link.attname] is None and (other := link.get_cached_value(row, None)):
                vars(row)[link.attname] = other.pk
    columns = ", ".join(name(field.column) for field in fields)
    source, params = _as_table(rows, fields)
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {name(meta.db_table)} ({columns}) SELECT {columns} FROM {source} RETURNING id", params
        )
        for row, (new_id,) in zip(rows, cursor.fetchall(), strict=True):
            row.pk, row._state.adding, row._state.db = new_id, False, "default"


def update(rows: Collection[models.Model], field_names: Sequence[str]) -> None:
    if not rows:
        return
    meta = next(iter(rows))._meta
    fields: list[Any] = [meta.get_field(name) for name in field_names]
    name = connection.ops.quote_name
    table = name(meta.db_table)
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            source, params = _as_table(rows, [meta.pk, *fields])
            assignments = ", ".join(f"{name(f.column)} = new.{name(f.column)}" for f in fields)
            cursor.execute(
                f"UPDATE {table} SET {assignments} FROM {source} "
                f"WHERE {table}.id = new.id AND {one_of(f'{table}.id')}",  # ANY keeps the planner on the index
                [*params, listed([row.pk for row in rows])],
            )
        else:
            cursor.executemany(
                f"UPDATE {table} SET {', '.join(f'{name(f.column)} = %s' for f in fields)} WHERE id = %s",
                [[*(f.get_db_prep_save(getattr(row, f.attname), connection) for f in fields), row.pk] for row in rows],
            )


def add(model: type[models.Model], keys: Sequence[str], amounts: Mapping[tuple[Any, ...], Mapping[str, float]]) -> None:
    """Add amounts to the rows with these keys, making those that are missing. `keys` must be unique together."""
    if not amounts:
        return
    meta, name = model._meta, connection.ops.quote_name
    key_fields: list[Any] = [meta.get_field(key) for key in keys]
    counters = [f.name for f in meta.concrete_fields if not f.primary_key and f not in key_fields]
    table, key_columns = name(meta.db_table), ", ".join(name(field.column) for field in key_fields)
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {table} ({key_columns}, {', '.join(map(name, counters))}) "
            f"VALUES ({', '.join(['%s'] * (len(keys) + len(counters)))}) ON CONFLICT ({key_columns}) DO UPDATE SET "
            + ", ".join(f"{name(c)} = {table}.{name(c)} + excluded.{name(c)}" for c in counters),
            [
                [field.get_db_prep_save(value, connection) for field, value in zip(key_fields, key, strict=True)]
                + [more.get(counter, 0) for counter in counters]
                for key, more in amounts.items()
            ],
        )


def _as_table(rows: Collection[models.Model], fields: Sequence[Any]) -> tuple[str, list[str]]:
    """For PostgreSQL: the rows as a table named `new`. Most columns are alike in all, and those are sent once."""
    encode, records = msgspec.json.encode, list(map(vars, rows))
    alike: list[Any] = []
    varying: list[Any] = []
    for field in fields:
        values = list(map(itemgetter(field.attname), records))
        # As text, because to Python 1 and true are equal.
        is_alike = (
            field is not fields[0] and values[0] == values[-1] and encode(values) == encode(values[:1] * len(values))
        )
        (alike if is_alike else varying).append(field)
    names = [field.attname for field in varying]
    source = f"SELECT * FROM json_to_recordset(%s) AS own({', '.join(map(_declaration, varying))})"
    params = [encode([{name: record[name] for name in names} for record in records]).decode()]
    if alike:
        source += f", json_to_record(%s) AS shared({', '.join(map(_declaration, alike))})"
        params.append(encode({field.attname: records[0][field.attname] for field in alike}).decode())
    return f"({source}) new", params


@cache
def _declaration(field: Any) -> str:
    return f"{connection.ops.quote_name(field.column)} {field.db_type(connection)}"
