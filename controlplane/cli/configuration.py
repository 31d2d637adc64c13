"""`mulligan apply` and `mulligan export`."""

import difflib
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from controlplane.cli.arguments import describe_app, describe_workflow
from controlplane.cli.common import AsJson, connect, harmless, print_json, say, say_warnings
from controlplane.cli.files import pointing_into, text_of
from controlplane.cli.yaml_values import doubts, typed_configuration
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import FieldError, Invalid
from controlplane.core.parsing.units import format_count

app = typer.Typer()

_MOST_DOUBTS = 10


@app.command()
def apply(
    file: Annotated[str, Argument(metavar="FILE", help="YAML or JSON; - is standard input.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Show the differences, and change nothing.")] = False,
    comment: Annotated[str | None, Option(help="For the policies' revisions.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make queues, apps, policies, workflows and schedules as a file lists them: all, or nothing."""
    from controlplane.cli.documents import Document

    with text_of(file) as text:
        document = Document(text)
    for error in values.unstorable(document.content):
        raise Invalid(FieldError(file, f"Line {document.locate(error.field)[0]}: {error}"))
    client = connect()
    content = typed_configuration(document.content, partial(describe_app, client), partial(describe_workflow, client))
    for doubt in islice(doubts(content), _MOST_DOUBTS):
        say(f"{file}: Line {document.locate(doubt.field)[0]}: {doubt}")
    with pointing_into(file, document.locate):
        applied = client.apply(content, dry_run, comment or f"Applied {Path(file).name}.")
    if as_json:
        return print_json(applied)
    listed: Any = applied.get("schedules", ())  # an older server gives none
    summaries = {("schedules", schedule["name"]): schedule["summary"] for schedule in listed}
    for change in applied["changes"]:
        _show_difference(change)
        if summary := summaries.get((change["section"], change["name"])):
            print(harmless(summary))
    say_warnings(applied)
    count = format_count(len(applied["changes"]), "change")
    return print("Nothing to change." if not applied["changes"] else f"{count} {'not yet ' * dry_run}applied.")


@app.command()
def export(as_json: AsJson = False) -> None:
    """Print queues, apps, policies, workflows and schedules as YAML, for `apply`."""
    from controlplane.cli.documents import write

    print(write(connect().export(), as_json), end="")


def _show_difference(change: dict[str, Any]) -> None:
    from controlplane.cli.documents import write

    before, after = (write(side).splitlines() if side else [] for side in (change["before"], change["after"]))
    typer.secho(f"{change['section']}: {change['name']}", bold=True)
    for line in list(difflib.unified_diff(before, after, lineterm="", n=2))[3:]:
        shown = "  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}"
        typer.secho(harmless(shown), fg={"+": "green", "-": "red"}.get(line[0]))
