"""Adding to counters that are stored as rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db.models import Model

Amounts = Mapping[tuple[Any, ...], Mapping[str, float]]  # by a row's key, then by field


def increment(model: type[Model], keys: Sequence[str], amounts: Amounts) -> None:
    """Add amounts to the rows with these keys, creating those that are missing. `keys` must be unique together.

    It reads and then writes, which is safe because only the leader's housekeeper writes counters. A correction
    may take away what was pruned, or lost in a crash, so no sum goes below 0.
    """
    if not amounts:
        return
    counters = sorted({name for more in amounts.values() for name in more})
    wanted = {f"{name}__in": {key[position] for key in amounts} for position, name in enumerate(keys)}
    found = model._default_manager.filter(**wanted).values_list(*keys, *counters)
    stored = {row[: len(keys)]: dict(zip(counters, row[len(keys) :], strict=True)) for row in found}
    rows = []
    for key, more in amounts.items():
        sums = {name: max(0, stored.get(key, {}).get(name, 0) + more.get(name, 0)) for name in counters}
        rows.append(model(**dict(zip(keys, key, strict=True)), **sums))
    model._default_manager.bulk_create(rows, update_conflicts=True, unique_fields=keys, update_fields=counters)
