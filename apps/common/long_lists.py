"""`__in` for lists of any length. SQLite limits a statement's variables, in many builds to 32,766."""

import json
from typing import Any

from django.db.models import lookups
from django.db.models.fields import related_lookups

_MOST_VARIABLES = 1000  # for one list; a statement may have several


class In(lookups.In):
    def process_rhs(self, compiler: Any, connection: Any) -> Any:
        sql, params = super().process_rhs(compiler, connection)
        is_long = connection.vendor == "sqlite" and len(params) > _MOST_VARIABLES and self.rhs_is_direct_value()
        if is_long and all(isinstance(param, int | str) for param in params):
            return "(SELECT value FROM json_each(%s))", [json.dumps(params)]
        return sql, params


class RelatedIn(In, related_lookups.RelatedIn):
    pass
