"""The admin site edits the same policies, through the same service, so its changes are live and audited too."""

from typing import Any, ClassVar

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest

from apps.accounts.permissions import SYSTEM, actor_of
from apps.configuration.services import policies
from apps.dashboard.forms.policies import PolicyForm, lock_name
from apps.dashboard.harm import harm_of
from apps.policies.models import Policy, Revision
from controlplane.core.policy.diff import describe
from controlplane.core.policy.keys import SECTIONS


class _ForOperators(admin.ModelAdmin):  # type: ignore[type-arg]
    """Everyone whom the admin site lets in is an operator or an admin."""

    def has_module_permission(self, request: HttpRequest) -> bool:
        return request.user.is_staff

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class PolicyAdminForm(PolicyForm, forms.ModelForm):  # type: ignore[type-arg]
    request: HttpRequest

    confirmed = forms.CharField(label="Save anyway", required=False, widget=forms.HiddenInput)

    class Meta:
        model = Policy
        fields = ()

    def __init__(self, *args: Any, instance: Policy, **kwargs: Any) -> None:
        # All who get here are cluster-wide operators.
        super().__init__(*args, standing=policies.read(SYSTEM, instance.scope), instance=instance, **kwargs)

    def clean(self) -> None:
        super().clean()
        if self.others:
            theirs = " ".join(f"{revision.author}: {'; '.join(lines)}." for revision, lines in self.others)
            advice = "The form now holds their change with yours on top. Check it, and save again."
            self.add_error(None, f"Someone else changed this policy after you opened it. {theirs} {advice}")
        elif not self.errors and (harm := harm_of(self.standing, self.proposed)) and not harm.is_accepted(self.request):
            self.fields["confirmed"].widget = forms.CheckboxInput({"value": harm.answer(self.request)})
            self.data = {name: value for name, value in self.data.items() if name != "confirmed"}
            for effect in harm.effects:
                self.add_error(None, " ".join([effect.text, ", ".join(link.text for link in effect.links)]).strip())
            self.add_error(None, "Rolling back would not undo this. To go on, tick Save anyway.")


@admin.register(Policy)
class PolicyAdmin(_ForOperators):
    form = PolicyAdminForm
    list_display = ("scope", "revision", "sets")
    search_fields = ("scope",)
    ordering = ("scope",)
    fieldsets: ClassVar[Any] = (
        (None, {"fields": ["confirmed"]}),
        *((title, {"fields": [(key.name, lock_name(key.name)) for key in keys]}) for title, keys in SECTIONS.items()),
        ("Revision", {"fields": ["comment", "based_on"]}),
    )

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change, **kwargs)  # a new class for each request
        form.request = request  # type: ignore[attr-defined]
        return form

    def get_queryset(self, request: HttpRequest) -> QuerySet[Policy]:
        # A save holds the row from the check for another's edit to the write.
        saving = request.method == "POST" and request.path.endswith("/change/")
        return Policy.objects.select_for_update() if saving else Policy.objects.all()

    def sets(self, policy: Policy) -> str:
        return ", ".join(policy.values)

    def save_model(self, request: HttpRequest, obj: Policy, form: Any, change: bool) -> None:
        standing = policies.change(actor_of(request), obj.scope, form.change(), form.cleaned_data["based_on"])
        for warning in standing.warnings:
            messages.warning(request, warning)


@admin.register(Revision)
class RevisionAdmin(_ForOperators):
    list_display = fields = ("created_at", "policy", "number", "author", "changes", "comment")
    list_select_related = ("policy",)
    search_fields = ("policy__scope", "author", "comment")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def changes(self, revision: Revision) -> str:
        return "; ".join(describe(revision.before, revision.after))
