"""The policy as a form: a field and a lock for each key. An empty field inherits."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied

from apps.configuration.services import policies
from apps.configuration.services.policies import ScopePolicy
from apps.dashboard.forms import rules
from apps.dashboard.forms.fields import refuse_thousands
from apps.policies.models import Revision
from controlplane.core.parsing.errors import Invalid
from controlplane.core.policy.diff import describe
from controlplane.core.policy.keys import KEYS, RULES, Key
from controlplane.core.policy.value_types import Count, Limit, Portion


def lock_name(key: str) -> str:
    return f"lock:{key}"


def as_typed(snapshot: Mapping[str, Any]) -> dict[str, Any]:
    """What the fields show for a {values, locked}."""
    values = snapshot["values"]
    typed: dict[str, Any] = {name: key.kind.write(values[name]) if name in values else "" for name, key in KEYS.items()}
    return typed | {lock_name(name): name in snapshot["locked"] for name in KEYS}


def _differ(name: str, one: Any, other: Any) -> bool:
    if name == RULES and rules.is_readable(one):
        return not rules.are_same(one, other)
    return bool(one) != bool(other) if name not in KEYS else (one or "").strip() != (other or "").strip()


def _field(key: Key) -> forms.Field:
    options: dict[str, Any] = {"required": False, "label": key.label, "help_text": key.meaning}
    if key.kind.choices:
        return forms.ChoiceField(choices=[("", "inherit"), *((name, name) for name in key.kind.choices)], **options)
    plain = {"autocomplete": "off", "spellcheck": "false"}
    widget = forms.Textarea(plain | {"rows": "4"}) if key.name == RULES else forms.TextInput(plain)
    is_count = isinstance(key.kind.kind if isinstance(key.kind, Limit) else key.kind, Count | Portion)
    return forms.CharField(widget=widget, validators=[refuse_thousands] * is_count, **options)


_KeyFields: Any = type(
    "KeyFields",
    (forms.Form,),
    {name: _field(key) for name, key in KEYS.items()}
    | {lock_name(name): forms.BooleanField(required=False, label="Lock") for name in KEYS},
)


class PolicyForm(_KeyFields):  # type: ignore[misc]
    based_on = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**31)
    comment = forms.CharField(required=False, max_length=2000, label="Why?")

    def __init__(self, *args: Any, standing: ScopePolicy, **kwargs: Any) -> None:
        """If the policy has been saved since the form was opened, the form holds that with these edits on top."""
        kwargs["initial"] = as_typed(standing.snapshot) | {"based_on": standing.revision}
        super().__init__(*args, **kwargs)
        self.standing = self.proposed = standing
        self.others: list[tuple[Revision, list[str]]] = []
        if (based_on := str(self["based_on"].value())).isdecimal() and int(based_on[:10]) < standing.revision:
            self._rebase(int(based_on[:10]))
        for name, key in KEYS.items():
            inherited = key.kind.write(standing.inherited[name])
            if key.kind.choices:
                self.fields[name].choices = [("", f"inherit ({inherited})"), *self.fields[name].choices[1:]]
            elif name == RULES:
                self.fields[name].widget.attrs["placeholder"] = '[{"exit_codes": [75], "action": "retry_free"}]'
            else:
                self.fields[name].widget.attrs["placeholder"] = "none" if inherited == "[]" else inherited

    def change(self) -> dict[str, Any]:
        """What was changed, as the service takes it."""
        typed = {name: self.cleaned_data[name] for name in KEYS if name in self.cleaned_data and self.is_changed(name)}
        return {
            "values": {name: text for name, text in typed.items() if text},
            "unset": [name for name, text in typed.items() if not text],
            "locked": [name for name in KEYS if self.cleaned_data.get(lock_name(name))],
            "comment": self.cleaned_data.get("comment", ""),
        }

    def clean(self) -> None:
        try:
            self.proposed, _ = policies.propose(self.standing, self.change())
        except PermissionDenied as error:
            self.add_error(None, str(error))
        except Invalid as error:
            for found in error.errors:
                name, message = found.field.removeprefix("values."), found.message
                if name.startswith(f"{RULES}."):
                    position, _, field = name.removeprefix(f"{RULES}.").partition(".")
                    name, message = RULES, f"Rule {int(position) + 1}{field and ', '}{field}: {message}"
                self.add_error(name if name in KEYS else None, message)

    def is_changed(self, name: str) -> bool:
        return _differ(name, self[name].value(), self.initial[name])

    def _rebase(self, based_on: int) -> None:
        since = list(
            Revision.objects.filter(policy__scope=self.standing.scope.name, number__gt=based_on).order_by("number")
        )
        self.others = [(revision, describe(revision.before, revision.after)) for revision in since]
        shown = as_typed(since[0].before)
        mine = {name: self[name].data for name, was in shown.items() if _differ(name, self[name].data, was)}
        if RULES in mine:
            mine[RULES] = rules.merged(shown[RULES], mine[RULES] or "", self.initial[RULES])
        self.data = self.initial | mine | {"comment": self["comment"].data}
