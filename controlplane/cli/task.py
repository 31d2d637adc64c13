"""`mulligan task ...`: for use inside a running program, in any language."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from controlplane import config
from controlplane.cli.arguments import read_params
from controlplane.cli.columns import Columns
from controlplane.cli.items import read_each
from controlplane.core.commands.parameters import as_text, in_full
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import FieldError, FieldErrors, Invalid, quote
from mulligan import current_task

app = typer.Typer(help="For use inside a running program.", no_args_is_help=True)

_Timeout = Annotated[
    Any, Option(metavar="DURATION", parser=str, help="0 polls; by default it blocks. Exit 75 means: repeat or resume.")
]
_Values = Annotated[list[str] | None, Argument(metavar="NUMBER...")]
_Op = Annotated[str, Option(help="sum, min or max.")]
_Dtype = Annotated[str, Option(help="int32, int64, uint32, uint64, float32 or float64.")]
_Root = Annotated[str | None, Option(metavar="RANK", help='A rank, or "driver".')]
_ENOUGH_TO_BE_REFUSED = 16 * 2**20 + 1
_NEGATIVES_ARE_VALUES = {"ignore_unknown_options": True}


@app.command()
def ready() -> None:
    """Say that this program has started up."""
    current_task().ready()


@app.command(context_settings=_NEGATIVES_ARE_VALUES)
def progress(
    done: Annotated[str, Argument(help="How much is done, in any unit.")],
    total: Annotated[str | None, Argument(help="How much there is, if that is known.")] = None,
    message: Annotated[str, Option(metavar="TEXT", help="What it is doing now.")] = "",
) -> None:
    """Say how far this program has come. The job's page and `mulligan wait` show it as a bar."""
    errors = FieldErrors()
    amounts: dict[str, float] = {}
    for name, given in (("done", done), ("total", total)):
        with errors.at(name.upper()):
            amounts |= {} if given is None else {name: values.number(given, 0)}
    errors.raise_any()
    current_task().progress(amounts["done"], amounts.get("total"), message)


@app.command()
def add(
    params: Annotated[list[str] | None, Argument(metavar="[NAME=VALUE]...")] = None,
    each: Annotated[str | None, Option(metavar="FILE", help="A task for each row: CSV, JSON or a list, or -.")] = None,
    key: Annotated[str | None, Option(help="A repeat with this key adds nothing; rows get KEY:1, KEY:2, ...")] = None,
    key_from: Annotated[str | None, Option(metavar="NAME", help="A parameter or column to use as key.")] = None,
) -> None:
    """From a driver: add tasks to its open array. Prints how many were new, once they are stored."""
    task, described = current_task(), config.setting("ARRAY_PARAMETERS")
    shared = read_params(params or (), "", lambda: Columns(json.loads(described)) if described else None)
    columns = Columns(json.loads(described), shared, key_from) if described and each is not None else None
    items = [shared] if each is None else [shared | item for item in read_each(each, columns)]
    keys = None
    if key_from is not None:
        if key is not None or not all(key_from in item for item in items):
            raise Invalid(FieldError("--key-from", f"Every task must have a value for {key_from}, and no --key."))
        keys = [_key(item[key_from]) for item in items]
        if columns and not columns.parameter(key_from):
            items = [{name: value for name, value in item.items() if name != key_from} for item in items]
    elif key is not None:
        keys = [key] if each is None else [f"{key}:{row}" for row in range(1, len(items) + 1)]
    print(task.add_many(items, keys))


@app.command(context_settings=_NEGATIVES_ARE_VALUES)
def allreduce(numbers: _Values = None, op: _Op = "sum", dtype: _Dtype = "float64", timeout: _Timeout = None) -> None:
    """Combine the members' numbers in rank order, and print the result."""
    _show(current_task().allreduce(_numbers(numbers, dtype), op, dtype, timeout))


@app.command(context_settings=_NEGATIVES_ARE_VALUES)
def reduce(
    numbers: _Values = None, op: _Op = "sum", dtype: _Dtype = "float64", root: _Root = None, timeout: _Timeout = None
) -> None:
    """As allreduce, but only the root prints: the driver if there is one, else rank 0."""
    _show(current_task().reduce(_numbers(numbers, dtype), op, dtype, root, timeout))


@app.command(context_settings=_NEGATIVES_ARE_VALUES)
def broadcast(text: Annotated[str, Argument()] = "", root: _Root = "0", timeout: _Timeout = None) -> None:
    """Print the root's text on every member."""
    _show(current_task().broadcast(text, root, timeout))


@app.command()
def barrier(timeout: _Timeout = None) -> None:
    """Wait until every member has come here."""
    current_task().barrier(timeout)


@app.command()
def resume(timeout: _Timeout = None) -> None:
    """Carry on with the operation that timed out."""
    _show(current_task().resume(timeout))


@app.command()
def health() -> None:
    """Print which ranks are gone, as JSON."""
    print(json.dumps(current_task().health()._asdict()))


@app.command()
def checkpoint(
    file: Annotated[str, Argument(help="- is standard input, or with --load standard output.")] = "-",
    load: Annotated[bool, Option("--load", help="Fetch the last one instead; exit 1 if there is none.")] = False,
) -> None:
    """Keep up to 16 MiB for later attempts. Returns once it is stored."""
    task = current_task()
    try:
        if not load:
            with sys.stdin.buffer if file == "-" else Path(file).open("rb") as source:
                task.checkpoint(source.read(_ENOUGH_TO_BE_REFUSED))
        elif (data := task.load_checkpoint()) is None:
            raise typer.Exit(1)
        else:
            sys.stdout.buffer.write(data) if file == "-" else Path(file).write_bytes(data)
    except OSError as error:
        raise Invalid(FieldError(file, f"{error.strerror}.")) from None


def _key(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _numbers(words: list[str] | None, dtype: str) -> list[float]:
    numbers: list[float] = []
    for word in " ".join(words or ()).split():
        try:
            numbers.append(float(word) if dtype.startswith("float") else values.integer(word))
        except ValueError:
            raise Invalid(FieldError("", f"{quote(word)} is not a number that {dtype} can hold.")) from None
    return numbers


def _show(result: object) -> None:
    if isinstance(result, list) and all(isinstance(item, int | float) for item in result):
        print(*map(in_full, result))
    elif result is not None:
        print(as_text(result))
