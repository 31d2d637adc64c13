"""The admin site."""

from apps.dashboard.admin import accounts, policies

__all__ = ["accounts", "policies"]
