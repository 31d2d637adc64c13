"""A form that edits something stored. It carries what it showed, and saves only what was changed."""

import hashlib
import shlex
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from django.core import signing
from django.db.models import Model

from apps.accounts.permissions import Actor
from apps.common.lookups import find
from apps.dashboard.forms.base import ServiceForm
from apps.dashboard.forms.merge import ABSENT, Clash, Merge
from controlplane.cli.documents import write
from controlplane.core.parsing.values import same

M = TypeVar("M", bound=Model)


class EditForm(ServiceForm, Generic[M]):
    """With no row, it makes a new one."""

    lists: Mapping[str, str] = {}  # see `Merge`

    def __init__(self, data: Any, row: M | None, actor: Actor) -> None:
        self.row, self.actor = row, actor
        super().__init__(data, initial=self.as_typed(row) if row else {})
        self.clashes: list[tuple[str, str, str]] = []  # a label, their value and mine
        self.overwrite = ""  # what a yes to those sends
        self.kept: list[str] = []  # the labels of what others have changed meanwhile

    def as_typed(self, row: M) -> dict[str, Any]:
        raise NotImplementedError

    def stored(self, row: M) -> dict[str, Any]:
        """Exactly, and in the shape of `body`."""
        raise NotImplementedError

    def locked(self, row: M) -> M:
        return find(type(row)._default_manager.select_for_update(no_key=True), pk=row.pk)

    @property
    def shown(self) -> str:
        """For a hidden field, which stays as it is however often the form is refused."""
        if not self.row:
            return ""
        return self.data.get("shown") or signing.dumps(self._body_of(self.row), salt=__name__, compress=True)

    def _body_of(self, row: M) -> dict[str, Any]:
        return type(self)(None, row, self.actor).untouched_body()

    def changes(self) -> dict[str, Any] | None:
        """The fields to store, or None while they clash with someone else's. Store them in the same transaction."""
        assert self.row
        row, merge = self.locked(self.row), Merge(self.lists)
        theirs, stored = self._body_of(row), self.stored(row)
        try:
            shown = signing.loads(self.shown, salt=__name__)
        except signing.BadSignature:  # the server has a new key, so every difference may be theirs
            shown = {}
        merged = self.merged(merge, shown, self.body(), theirs, stored)
        if merge.clashes:
            self.clashes = list(map(self._in_words, merge.clashes))
            self.overwrite = hashlib.sha256(ascii(self.clashes).encode()).hexdigest()
            if self.data.get("overwrite") != self.overwrite:
                return None
            self.clashes = []
        clashed = {clash.path[0] for clash in merge.clashes}
        self.kept = [
            self.label((name,)) for name in shown if name not in clashed and not same(shown[name], theirs.get(name))
        ]
        return {name: value for name, value in merged.items() if not same(value, stored.get(name, ABSENT))}

    def merged(self, merge: Merge, shown: Any, mine: Any, theirs: Any, stored: Any) -> Any:
        """For a form to override if some of its fields depend on each other."""
        return merge(shown, mine, theirs, stored)

    def label(self, path: tuple[str, ...]) -> str:
        first = self.fields[path[0]].label if path[0] in self.fields else None
        return f"{first or path[0].replace('_', ' ').capitalize()} {'.'.join(path[1:])}".strip()

    def _in_words(self, clash: Clash) -> tuple[str, str, str]:
        return self.label(clash.path), _in_words(clash.theirs), _in_words(clash.mine)


def _in_words(value: Any) -> str:
    if value is ABSENT or value in (None, "", [], {}):
        return "(none)"
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return shlex.join(value)
    return write(value).strip() if isinstance(value, dict | list) else str(value)
