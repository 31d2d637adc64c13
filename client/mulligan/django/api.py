"""Whichever of `django.tasks` and its backport the site uses. Django is the site's, so it is loaded by name."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

settings: Any = import_module("django.conf").settings
checks: Any = import_module("django.core.checks")
ImproperlyConfigured: type[Exception] = import_module("django.core.exceptions").ImproperlyConfigured

_is_backport = not find_spec("django.tasks") or any(
    app.partition(".")[0] == "django_tasks" for app in settings.INSTALLED_APPS
)
_PACKAGE = "django_tasks" if _is_backport else "django.tasks"

base: Any = import_module(f"{_PACKAGE}.base") if find_spec(_PACKAGE) else None
if not hasattr(getattr(base, "TaskResultStatus", None), "SUCCESSFUL"):
    raise ImproperlyConfigured("Mulligan's backend needs Django 6, or the package django-tasks 0.12 or newer.")

signals: Any = import_module(f"{_PACKAGE}.signals")
BaseTaskBackend: Any = import_module(f"{_PACKAGE}.backends.base").BaseTaskBackend
TaskResultDoesNotExist: type[Exception] = import_module(f"{_PACKAGE}.exceptions").TaskResultDoesNotExist
normalize_json = import_module("django_tasks.utils" if _is_backport else "django.utils.json").normalize_json
