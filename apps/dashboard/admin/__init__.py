"""The admin site. Users and tokens are not in it, so that every change to them goes through their services."""

from django.contrib import admin
from django.contrib.auth import admin as _  # noqa: F401 - registers Group
from django.contrib.auth.models import Group

from apps.dashboard.admin import policies

admin.site.unregister(Group)  # roles and teams take their place

__all__ = ["policies"]
