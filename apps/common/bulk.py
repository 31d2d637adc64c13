"""Set-wise UPDATE. Django's bulk_update builds a CASE for every row and field, which costs more than the write."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec
from django.db import connection, models


def update(rows: Collection[models.Model], field_names: Sequence[str]) -> None:
    if not rows:
        return
    meta = next(iter(rows))._meta
    fields: list[Any] = [meta.get_field(name) for name in field_names]
    name = connection.ops.quote_name
    table = name(meta.db_table)
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            records = [{"id": row.pk} | {f.column: getattr(row, f.attname) for f in fields} for row in rows]
            assignments = ", ".join(f"{name(f.column)} = new.{name(f.column)}" for f in fields)
            cursor.execute(
                f"UPDATE {table} SET {assignments} FROM jsonb_populate_recordset(NULL::{table}, %s) new "
                f"WHERE {table}.id = new.id AND {table}.id = ANY(%s)",  # ANY keeps the planner on the index
                [msgspec.json.encode(records).decode(), [row.pk for row in rows]],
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
