from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import UserAdmin as DjangoUserAdmin
from django.contrib.auth.models import Group
from django.http import HttpRequest

from apps.accounts.models import Token, User
from apps.accounts.permissions import actor_of
from apps.audit import services as audit

admin.site.unregister(Group)  # roles take their place


class _Audited(admin.ModelAdmin):  # type: ignore[type-arg]
    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        self._record(request, "make", obj)
        return super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        self._record(request, "change", obj, [field for part in message for field in part["changed"]["fields"]])
        return super().log_change(request, obj, message)

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for row in queryset:
            self._record(request, "delete", row)
        return super().log_deletions(request, queryset)

    def _record(self, request: HttpRequest, verb: str, row: Any, fields: Sequence[str] = ()) -> None:
        noun = row._meta.model_name
        audit.record(actor_of(request), f"{noun}.{verb}", f"{noun}:{row}", ", ".join([*fields, f"as {row.role}"]))


@admin.register(User)
class UserAdmin(_Audited, DjangoUserAdmin):  # type: ignore[type-arg]
    list_display = ("username", "role", "is_active", "last_login")
    list_filter = ("role", "is_active")
    fieldsets = ((None, {"fields": ("username", "password", "role", "is_active", "email")}),)
    add_fieldsets = ((None, {"fields": ("username", "role", "usable_password", "password1", "password2")}),)


@admin.register(Token)
class TokenAdmin(_Audited):
    """Deleting a token revokes it. They are made on the Tokens page, which shows the secret once."""

    list_display = ("hint", "user", "role", "apps", "created_at", "expires_at")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        return False
