"""`mulligan suggestions`."""

import json
import sys
import textwrap
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from controlplane.cli import policy
from controlplane.cli.common import AsJson, connect, harmless, local_time, print_json, say, say_warnings
from controlplane.core.parsing.errors import FieldError, Invalid, quote

if TYPE_CHECKING:
    from mulligan import Client
    from mulligan.suggestions import Suggestion

app = typer.Typer(help="List, apply and dismiss the changes of policy that recent history supports.")

Id = Annotated[str, Argument(metavar="ID", help="As the list gives it.")]
_WIDTH = 100


@app.callback(invoke_without_command=True)
def list_suggestions(
    context: typer.Context,
    queue: Annotated[str, Option(help="With the queues below it.")] = "",
    app: str = "",
    dismissed: Annotated[bool, Option("--dismissed", help="Also list those that were dismissed.")] = False,
    as_json: AsJson = False,
) -> None:
    if context.invoked_subcommand:
        return
    found = (client := connect()).suggestions.find(queue, app, dismissed)
    if not found and (queue or app):
        say_warnings(client.call("GET", "suggestions/", params={"queue": queue, "app": app}))
    if as_json:
        print_json(found)
    elif found:
        print(*(harmless(_describe(suggestion)) for suggestion in found), sep="\n\n", flush=True)
        say("See what one would do with `mulligan suggestions apply ID --dry-run`.")
    else:
        print("Nothing to suggest: the last 7 days support no change of policy.", file=sys.stderr)


@app.command()
def apply(
    suggestion_id: Id,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what the change would do, and save nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Save its change as a new revision of its scope's policy."""
    from mulligan.client import route

    found = _find(client := connect(), suggestion_id)
    if dry_run:
        return policy.show_preview(
            client.call("POST", route("policies", found["scope"], "preview"), found["change"]), as_json
        )
    saved = client.suggestions.apply(found)
    return print_json(saved) if as_json else policy.show(saved, everything=False)


@app.command()
def dismiss(suggestion_id: Id) -> None:
    """Hide it from everyone for 30 days."""
    (client := connect()).suggestions.dismiss(_find(client, suggestion_id))
    say("Dismissed for 30 days. The policy is unchanged.")


@app.command()
def restore(suggestion_id: Id) -> None:
    """Show a dismissed one again."""
    (client := connect()).suggestions.restore(_find(client, suggestion_id))
    say("The suggestion is shown again.")


def _find(client: "Client", wanted: str) -> "Suggestion":
    for suggestion in client.suggestions.find(dismissed=True):
        if suggestion["id"] == wanted:
            return suggestion
    problem = f"There is no suggestion {quote(wanted)}. Its policy or its evidence may have changed; list them again."
    raise Invalid(FieldError("ID", problem))


def _describe(suggestion: "Suggestion") -> str:
    ((key, value),) = suggestion["change"]["values"].items()
    change = f"first of {key}: {json.dumps(value[0])}" if isinstance(value, list) else f"{key}={value}"
    source = f"{'a sample of ' * suggestion['is_sampled']}the attempts since {local_time(suggestion['since'])}"
    paragraphs = [
        suggestion["summary"],
        f"From {source}:",
        *(
            f"- {fact['text']}" + (f" Jobs: {', '.join(map(str, fact['jobs']))}." if fact["jobs"] else "")
            for fact in suggestion["evidence"]
        ),
        f"How sure: {suggestion['uncertainty']}",
        f"Change: on {suggestion['scope']}, {change}",
    ]
    if others := suggestion["also_reaches"]:
        paragraphs.append("It also reaches: " + ", ".join(f"{other['app']} in {other['queue']}" for other in others))
    if dismissal := suggestion["dismissal"]:
        paragraphs.append(f"Dismissed by {dismissal['by']} until {local_time(dismissal['until'])}.")
    heading = f"{suggestion['id']}  {suggestion['app']} in {suggestion['queue']}: {suggestion['title']}"
    return "\n".join(
        [heading, *(textwrap.fill(text, _WIDTH, initial_indent="  ", subsequent_indent="    ") for text in paragraphs)]
    )
