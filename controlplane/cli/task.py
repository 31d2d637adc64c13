"""`mulligan task ...`: for use inside a running program, in any language."""

from typing import Annotated

import typer
from typer import Argument, Option

from controlplane.cli.items import read_each, read_pairs
from controlplane.client import current_task
from controlplane.core.faults import Fault, Invalid
from controlplane.core.parameters import as_text

app = typer.Typer(help="For use inside a running program.", no_args_is_help=True)


@app.command()
def ready() -> None:
    """Say that this program has started up."""
    current_task().ready()


@app.command()
def add(
    params: Annotated[list[str] | None, Argument(metavar="[NAME=VALUE]...")] = None,
    each: Annotated[str | None, Option(metavar="FILE", help="A task for each row: CSV or JSON Lines, or -.")] = None,
    key: Annotated[str | None, Option(help="A repeat with this key adds nothing; rows get KEY:1, KEY:2, ...")] = None,
    key_from: Annotated[str | None, Option(metavar="NAME", help="Use this parameter's value as the key.")] = None,
) -> None:
    """From a driver: add tasks to its open array. Prints how many were new, once they are stored."""
    task, shared = current_task(), read_pairs(params or (), "", "source=a.png")
    items = [shared] if each is None else [shared | item for item in read_each(each)]
    keys = None
    if key_from is not None:
        if key is not None or not all(key_from in item for item in items):
            raise Invalid(Fault("--key-from", f"Every task must have a value for {key_from}, and no --key."))
        keys = [as_text(item[key_from]) for item in items]
    elif key is not None:
        keys = [key] if each is None else [f"{key}:{row}" for row in range(1, len(items) + 1)]
    print(task.add_many(items, keys))
