#!/usr/bin/env python
"""Django's own commands, and Mulligan's server commands."""

import os
import sys

from controlplane.cli import main as cli


def main() -> None:
    command, *arguments = sys.argv[1:] or [""]
    # With arguments, such as an app and a target, `migrate` is Django's own.
    is_django_s = command == "migrate" and arguments and not arguments[0].startswith("--queue")
    if command in cli.SERVER_COMMANDS and not is_django_s:
        cli.main()
    else:
        from django.core.management import execute_from_command_line

        os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
        execute_from_command_line(sys.argv)


if __name__ == "__main__":
    main()
