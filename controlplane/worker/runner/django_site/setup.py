"""Sets a site up as `manage.py` does, and finds its backend for Mulligan."""

import os
import runpy
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

from ..handler import Refused

_VARIABLE = "DJANGO_SETTINGS_MODULE"


class _CommandReached(BaseException):
    pass


def set_up(settings: str) -> Any:
    """Returns the settings."""
    if not find_spec("django"):
        raise Refused("Its Python has no Django. Name the site's own with --python.")
    given = {_VARIABLE: settings} if settings else {}
    os.environ.update(given)
    if has_script := (script := Path("manage.py")).is_file():
        _run_up_to_the_command(script.absolute())
    os.environ.update(given)
    conf = import_module("django.conf")
    if not (os.environ.get(_VARIABLE) or conf.settings.configured):
        why = "Its manage.py names no settings" if has_script else f"There is no manage.py in {Path.cwd()}"
        raise Refused(f"{why}. Give --settings, such as mysite.settings, or the site's folder as --workdir.")
    import_module("django").setup()
    return conf.settings


def _run_up_to_the_command(script: Path) -> None:
    """Besides naming the settings, it may read a .env file or add to the path."""

    def stop(utility: object) -> NoReturn:
        raise _CommandReached

    utility = import_module("django.core.management").ManagementUtility
    execute, utility.execute, sys.argv[:] = utility.execute, stop, [str(script), "mulligan"]
    try:
        with suppress(_CommandReached):
            runpy.run_path(str(script), run_name="__main__")
    finally:
        utility.execute = execute


def check() -> None:
    """Warnings are printed, as by any management command."""
    base = import_module("django.core.management.base")
    try:
        base.BaseCommand().check()
    except base.SystemCheckError as error:
        raise Refused(str(error)) from None


def find_backends(settings: Any, alias: str) -> dict[str, Any]:
    """By alias: the entries of TASKS that are Mulligan's. All are for one project."""
    load, ours = import_module("django.utils.module_loading").import_string, {}
    try:
        for name, params in getattr(settings, "TASKS", {}).items():
            if hasattr(kind := load(params["BACKEND"]), "mulligan_project"):
                ours[name] = kind(alias=name, params=params)
        projects = {name: backend.mulligan_project for name, backend in ours.items()}
    except import_module("django.core.exceptions").ImproperlyConfigured as error:
        raise Refused(str(error)) from None
    except ModuleNotFoundError as error:
        if error.name not in ("mulligan", "mulligan.django"):
            raise
        raise Refused("Its Python lacks Mulligan's backend. Install or upgrade mulligan-client there.") from None
    if not ours:
        raise Refused('No entry of its TASKS setting has "BACKEND": "mulligan.django.MulliganBackend".')
    if alias and alias not in ours:
        raise Refused(f'--backend: No entry "{alias}" of TASKS uses Mulligan. Those that do: {", ".join(ours)}.')
    if not alias and len(set(projects.values())) > 1:
        raise Refused(f"Its TASKS setting names several projects. Choose with --backend: {', '.join(ours)}.")
    project = projects[alias or next(iter(ours))]
    return {name: backend for name, backend in ours.items() if projects[name] == project}
