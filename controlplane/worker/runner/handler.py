"""What the runner needs of the code that it has imported: a function, or a project with its tasks."""

from typing import Any

from .errors import OwnCode

Fields = dict[str, Any]

OWN_PROCESS_COMMANDS = ("declare", "intake")  # each has a process that is never prepared for tasks


class Refused(Exception):
    """The code cannot be run as it is set up. The message says what to change."""


class Handler:
    """Making one imports the code. That happens once, before any fork."""

    own: OwnCode
    expects_fork = False  # it is written for a server that forks, whatever its import has done
    is_spent = False  # a call has left something behind that only the handler knows of

    def prepare_process(self) -> None:
        """Called in each process before its first attempt."""

    def call(self, target: str, arguments: Fields, envelope: str) -> Fields:
        """Run one attempt, and return fields of the reply, such as `result`. It may also raise the task's exception."""
        raise NotImplementedError

    def command(self, name: str, arguments: Fields) -> object:
        """Do something for the worker itself. A project answers `declare` with the fields of a `Declaration`."""
        raise NotImplementedError
