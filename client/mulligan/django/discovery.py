"""Finds the tasks that a site declares. No module is ever imported because a job names it."""

import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from mulligan.django import api

_declared: dict[str, Any] = {}


def remember(task: Any) -> Any:
    """The task as it was declared, which is the first with its function. `using` makes the later ones."""
    known = _declared.get(task.module_path)
    if known is None or known.func is not task.func:
        known = _declared[task.module_path] = task
    return known


def find(path: str, modules: Iterable[str]) -> Any:
    return _declared.get(path) or discover(modules).get(path)


def discover(modules: Iterable[str]) -> dict[str, Any]:
    import_module("django.utils.module_loading").autodiscover_modules("tasks")
    for module in filter(None, (getattr(api.settings, "ROOT_URLCONF", None), *modules)):
        import_module(module)
    # A task of another backend has not been seen yet, and `using(backend=...)` may send it here.
    for loaded in list(sys.modules.values()):
        for value in list(vars(loaded).values()) if issubclass(type(loaded), type(sys)) else ():
            if issubclass(type(value), api.base.Task):  # `isinstance` would evaluate a lazy object
                _declared.setdefault(value.module_path, value)
    return dict(_declared)
