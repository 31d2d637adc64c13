"""`mulligan notifications`."""

import sys
from itertools import islice
from typing import Annotated, Any

import typer
from typer import Argument, Option

from controlplane.cli.arguments import describe_app
from controlplane.cli.common import (
    AsJson,
    Timeout,
    connect,
    harmless,
    local_time,
    print_json,
    print_table,
    say,
    seconds,
)
from controlplane.cli.slips import note_tags
from controlplane.core.parsing.errors import quote
from mulligan.types import Delivery, Notification

app = typer.Typer(help="List, add, change and test webhooks, and messages by e-mail, Slack, PagerDuty and others.")

_URL_HELP = "A webhook's, or one of Apprise's. With -, it is read from standard input, and stays out of your history."
Id = Annotated[int, Argument(metavar="ID", min=1)]
Name = Annotated[str | None, Option("--name", help="For lists.")]
Events = Annotated[list[str] | None, Option("--event", help="Such as job.failed; repeat it, or use commas.")]
Queues = Annotated[list[str] | None, Option("--queue", help="Only in this queue or below it; '' for any.")]
Apps = Annotated[list[str] | None, Option("--app", help="Only of this app; '' for any.")]
Tags = Annotated[list[str] | None, Option("--tag", help="Only of jobs with this tag; '' for any.")]
GroupFor = Annotated[str | None, Option(metavar="DURATION", help="How long repeats are only counted.")]


@app.callback(invoke_without_command=True)
def list_notifications(context: typer.Context, as_json: AsJson = False) -> None:
    if not context.invoked_subcommand:
        _show(list(connect().notifications), as_json)


@app.command()
def add(
    url: Annotated[str, Argument(metavar="URL", help=_URL_HELP)],
    name: Name = None,
    kind: Annotated[str | None, Option(help="webhook or apprise; by default it follows from the URL.")] = None,
    events: Events = None,
    queues: Queues = None,
    apps: Apps = None,
    tags: Tags = None,
    group_for: GroupFor = None,
    as_json: AsJson = False,
) -> None:
    """By default it hears of failures, and of conditions and their ends."""
    fields = _fields(url, events, queues, apps, tags, name=name, kind=kind, group_for=group_for)
    _show(made := connect().notifications.add(**fields), as_json)
    if not as_json:
        if made["secret"]:
            print(f"Its secret, which is shown only now: {made['secret']}")
        say(f"Try it with `mulligan notifications test {made['id']}`.")


@app.command()
def change(
    notification: Id,
    url: Annotated[str | None, Option(help=_URL_HELP)] = None,
    name: Name = None,
    events: Events = None,
    queues: Queues = None,
    apps: Apps = None,
    tags: Tags = None,
    group_for: GroupFor = None,
    enabled: Annotated[bool | None, Option("--on/--off", help="Events are not kept while it is off.")] = None,
    as_json: AsJson = False,
) -> None:
    """A list that you give replaces the stored one."""
    fields = _fields(url, events, queues, apps, tags, name=name, group_for=group_for, enabled=enabled)
    _show(connect().notifications.change(notification, **fields), as_json)


@app.command()
def delete(notification: Id) -> None:
    """With the deliveries that wait."""
    connect().notifications.delete(notification)
    print(f"Deleted notification {notification}.")


@app.command("test")
def send_test(notification: Id, timeout: Timeout = "1m", as_json: AsJson = False) -> None:
    """Send a test, and wait for its first try. The exit code is 1 if that fails."""
    delivery = connect().notifications.test(notification, seconds(timeout))
    is_delivered = delivery["state"] == "delivered"
    if as_json:
        print_json(delivery)
    else:
        print("Delivered." if is_delivered else harmless(f"Not delivered. {_last_try(delivery)}"))
    raise typer.Exit(0 if is_delivered else 1)


@app.command()
def deliveries(notification: Id, limit: Annotated[int, Option(min=1)] = 20, as_json: AsJson = False) -> None:
    """The latest, newest first."""
    found = list(islice(connect().notifications.deliveries(notification, min(limit, 1000)), limit))
    if as_json:
        return print_json(found)
    rows = [
        (local_time(each["created_at"]), each["state"], each["tries"], each["message"]["title"], _last_try(each))
        for each in found
    ]
    return print_table(("TIME", "STATE", "TRIES", "MESSAGE", "ERROR"), rows, "Nothing was sent in the last 7 days.")


@app.command()
def conditions(as_json: AsJson = False) -> None:
    """What has been reported, and is not over."""
    found = list(connect().notifications.conditions())
    if as_json:
        return print_json(found)
    rows = [
        (local_time(each["began_at"]), each["message"]["title"], " | ".join(each["message"]["body"].splitlines()))
        for each in found
    ]
    return print_table(("SINCE", "CONDITION", "WHY"), rows, "No condition holds.")


def _fields(
    url: str | None,
    events: list[str] | None,
    queues: list[str] | None,
    apps: list[str] | None,
    tags: list[str] | None,
    **others: object,
) -> dict[str, Any]:
    fields: dict[str, Any] = others | {"url": sys.stdin.readline().strip() if url == "-" else url}
    for field, given in (("events", events), ("queues", queues), ("apps", apps)):
        fields[field] = ",".join(given).replace(",", " ").split() if given else None
    for name in fields["apps"] or ():
        if not describe_app(connect(), name):
            say(f"--app: There is no app {quote(name)} yet. `mulligan apps` lists them.")
    note_tags(tags)
    fields["tags"] = list(filter(None, tags)) if tags else None  # a tag may hold a comma
    return {field: value for field, value in fields.items() if value is not None}


def _last_try(delivery: Delivery) -> str:
    if delivery["state"] == "delivered" or not delivery["log"]:
        return ""
    last = delivery["log"][-1]
    return f"Status {last['status']}. {last['error']}".strip() if last["status"] else str(last["error"])


def _show(found: list[Notification] | Notification, as_json: bool) -> None:
    if as_json:
        return print_json(found)
    rows = [
        (
            *(each["id"], each["name"], "off" if not each["enabled"] else "failing" if each["failing_since"] else "ok"),
            each["address"] if each["kind"] == "webhook" else each["service"],
            " ".join(
                f"{label}:{value}"
                for label, values in (("queue", each["queues"]), ("app", each["apps"]), ("tag", each["tags"]))
                for value in values
            ),
            " ".join(each["events"]),
        )
        for each in (found if isinstance(found, list) else [found])
    ]
    header = ("ID", "NAME", "STATE", "TO", "ONLY", "EVENTS")
    return print_table(header, rows, "There are no notifications. Add one with `mulligan notifications add URL`.")
