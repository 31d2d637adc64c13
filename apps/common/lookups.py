from collections.abc import Collection
from typing import Any, TypeVar

from django.db.models import Model, Q, QuerySet
from django.db.models.functions import Left
from django.db.models.lookups import Exact, In
from django.http import Http404

from controlplane.core.parsing.errors import quote
from controlplane.core.parsing.values import storable

Row = TypeVar("Row", bound=Model)


def find(rows: QuerySet[Row], noun: str = "", /, **key: Any) -> Row:
    """The one row with this key, or a 404 that names it. The noun is the model's, unless one is given."""
    [(field, value)] = key.items()
    if found := rows.filter(**{field: storable(value) if isinstance(value, str) else value}).order_by("pk").first():
        return found
    raise Http404(f"There is no {noun or rows.model._meta.verbose_name} {quote(value)}.")


def in_subtree(queue: str, field: str = "queue") -> Q:
    # Not `startswith`: LIKE ignores case on SQLite, and queue names do not.
    return Q(**{field: queue}) | Q(Exact(Left(field, len(queue) + 1), f"{queue}."))


def in_subtrees(queues: Collection[str], field: str = "queue") -> Q:
    """With one term for each length of name, since SQLite refuses a condition of a thousand terms."""
    found = Q(**{f"{field}__in": queues})
    for length in sorted(set(map(len, queues))):
        found |= Q(In(Left(field, length + 1), [f"{queue}." for queue in queues if len(queue) == length]))
    return found
