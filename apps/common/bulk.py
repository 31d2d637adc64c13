"""Set-wise writes. Django's own build an expression for every row and field, which costs more than the write."""

from collections.abc import Collection, Mapping, Sequence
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
    names, links = [field.attname for field in fields], [field for field in fields if field.is_relation]
    records = []
    for row in rows:
        values = vars(row)
        for link in links:  # to a row that had no id yet when it was set
            if values[link.attname] is None and (other := link.get_cached_value(row, None)):
                values[link.attname] = other.pk
        records.append({column: values[column] for column in names})
    table, columns = name(meta.db_table), ", ".join(map(name, names))
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({columns}) SELECT {columns} FROM json_populate_recordset(NULL::{table}, %s) "
            "RETURNING id",
            [msgspec.json.encode(records).decode()],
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
            columns = ["id", *(field.attname for field in fields)]
            records = [{column: vars(row)[column] for column in columns} for row in rows]
            assignments = ", ".join(f"{name(f.column)} = new.{name(f.column)}" for f in fields)
            cursor.execute(
                f"UPDATE {table} SET {assignments} FROM json_populate_recordset(NULL::{table}, %s) new "
                f"WHERE {table}.id = new.id AND {one_of(f'{table}.id')}",  # ANY keeps the planner on the index
                [msgspec.json.encode(records).decode(), listed([row.pk for row in rows])],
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
