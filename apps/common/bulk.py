"""Set-wise UPDATE. Django's bulk_update builds a CASE for every row and field, which costs more than the write."""

from collections.abc import Collection, Sequence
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
