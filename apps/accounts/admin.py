from django.contrib import admin
from django.contrib.auth.admin import UserAdmin as DjangoUserAdmin
from django.contrib.auth.models import Group
from django.http import HttpRequest

from apps.accounts.models import Token, User

admin.site.unregister(Group)  # roles take their place


@admin.register(User)
class UserAdmin(DjangoUserAdmin):  # type: ignore[type-arg]
    list_display = ("username", "role", "is_active", "last_login")
    list_filter = ("role", "is_active")
    fieldsets = ((None, {"fields": ("username", "password", "role", "is_active", "email")}),)
    add_fieldsets = ((None, {"fields": ("username", "role", "usable_password", "password1", "password2")}),)


@admin.register(Token)
class TokenAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """Deleting a token revokes it. They are made on the Tokens page, which shows the secret once."""

    list_display = ("hint", "user", "role", "apps", "created_at", "expires_at")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        return False
