"""`mulligan policy`."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from controlplane.cli.common import AsJson, connect, harmless, local_time, print_json, print_table, say, say_warnings
from controlplane.cli.items import read_pairs
from controlplane.core.parsing.errors import FieldError, Invalid
from controlplane.core.parsing.units import format_count, format_duration
from mulligan.types import Policy

app = typer.Typer()

_Keys = Annotated[list[str] | None, Option(metavar="KEY", help="May be repeated.")]


@app.command()
def policy(
    scope: Annotated[str, Argument(metavar="[SCOPE]", help="global, queue:NAME, app:NAME or job:ID.")] = "global",
    settings: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...")] = None,
    unset: _Keys = None,
    lock: _Keys = None,
    unlock: _Keys = None,
    comment: Annotated[str, Option(help="Why; it is kept with the revision.")] = "",
    dry_run: Annotated[bool, Option("--dry-run", help="Say what the change would do, and save nothing.")] = False,
    history: Annotated[bool, Option("--history", help="List its revisions.")] = False,
    rollback: Annotated[int | None, Option(metavar="REVISION", help="Return to this one.")] = None,
    everything: Annotated[bool, Option("--all", help="Also list the keys at their defaults.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a scope's policy, or change it."""
    from mulligan.client import route

    if "=" in scope:
        raise Invalid(FieldError("", f"Give the scope first, as in `mulligan policy global {scope}`."))
    is_edit = bool(settings or unset or lock or unlock)
    if is_edit + history + (rollback is not None) > 1 or (dry_run and not is_edit):
        raise Invalid(FieldError("", "Give one of: changes (with or without --dry-run), --history, --rollback."))
    client = connect()
    if history:
        return _show_history(list(client.api.each(route("policies", scope, "revisions"))), as_json)
    found = client.policy(scope)
    if rollback is not None:
        found = client.call("POST", route("policies", scope, "rollback"), {"revision": rollback, "comment": comment})
    elif is_edit:
        change: dict[str, Any] = {"values": read_pairs(settings or (), "", "retry.local=2"), "unset": unset or []}
        if lock or unlock:
            change["locked"] = sorted({*found["locked"], *(lock or ())} - set(unlock or ()))
        if dry_run:
            return show_preview(client.call("POST", route("policies", scope, "preview"), change), as_json)
        revision = found["revision"] if lock or unlock else None
        found = client.set_policy(scope, **change, comment=comment, revision=revision)
    return print_json(found) if as_json else show(found, everything)


def show(found: Policy, everything: bool) -> None:
    from controlplane.core.policy.keys import KEYS

    print(harmless(f"{found['scope']}, revision {found['revision']}. {found['summary']}"))
    rows = [
        (key, KEYS[key].kind.brief(held["value"]) if key in KEYS else held["value"], held["source"], held["locked_by"])
        for key, held in found["effective"].items()
        if everything or held["source"] != "default" or held["locked_by"]
    ]
    print_table(("KEY", "VALUE", "FROM", "LOCKED BY"), rows, "Every key is at its default; --all lists them.")
    say_warnings(found)


def _show_history(revisions: list[Any], as_json: bool) -> None:
    from controlplane.core.policy.diff import describe

    if as_json:
        return print_json(revisions)
    rows = [
        (r["revision"], local_time(r["at"]), r["author"], "; ".join(describe(r["before"], r["after"])), r["comment"])
        for r in revisions
    ]
    return print_table(("REVISION", "WHEN", "WHO", "WHAT", "WHY"), rows, "It has never been changed.")


def show_preview(preview: Any, as_json: bool) -> None:
    if as_json:
        return print_json(preview)
    now, past = preview["now"], preview["history"]
    sample = " (of a sample)"
    print(
        f"Now{sample * now['sampled']}: {now['retimed']:,} waiting tasks re-timed, {now['moved']:,} moved, "
        f"{now['tasks_failing']:,} failed; {now['jobs_failing']:,} jobs failed.\n"
        f"Last {past['days']} days{sample * past['sampled']}, against today's policy: "
        f"{past['would_fail']:,} successes would have failed, {past['would_succeed']:,} failures would have succeeded, "
        f"{abs(past['attempts_saved']):,} attempts {'saved' if past['attempts_saved'] >= 0 else 'more'}, "
        f"{past['unknown']:,} unknown."
    )
    if changed := past["decisions_changed"]:
        times = {"waiting": past["wait_change"], "run time": -past["run_time_saved"]}
        effects = [f"{format_duration(abs(n))} {'more' if n > 0 else 'less'} {of}" for of, n in times.items() if n]
        print(", ".join([f"{format_count(changed, 'decision')} would differ", *effects]) + ".")
    if failing := now.get("failing"):
        print(f"That ends {now['tasks_ending']:,} tasks, in jobs such as {', '.join(map(str, failing))}.")
    if succeeding := now["tasks_succeeding"]:
        print(f"{succeeding:,} waiting tasks would count as a success.")
    if deleted := now.get("jobs_deleted"):
        print(f"{deleted:,} finished jobs would be deleted.")
    for warning in (*preview.get("notes", ()), *preview.get("warnings", ())):  # an older server gives none
        say(warning)
    return say("Nothing was saved.")
