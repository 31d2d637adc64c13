"""Prints a queue's or an app's figures over time."""

from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from controlplane.cli.common import harmless, local_time, print_json, print_table, say
from controlplane.core.histograms import format_estimate

Window = Annotated[str | None, Option(metavar="DURATION", help="How far back; by default 24h.")]
Time = Annotated[str | None, Option(metavar="TIME", help="Such as 2030-01-01; UTC unless it says.")]

_COUNTS = ("succeeded", "retried", "failed")
_HEADER = ("FROM", "WAITING", "RUNNING", *map(str.upper, _COUNTS), "WAIT P50", "P95", "RUN TIME P50", "P95", "P99")


def show(read: Callable[..., dict[str, Any]], name: str, as_json: bool, **given: str | None) -> None:
    found = read(name, **{key: value for key, value in given.items() if value})
    if as_json:
        return print_json(found)
    steps = [_row(local_time(step["start"])[:-3], step) for step in found["results"]]
    print_table(_HEADER, [*steps, _row("in all", found["total"])])
    for change in reversed(found["changes"]):
        what = "revision" if change["kind"] == "policy" else "version"
        told = f"{change['author']} made {what} {change['number']} of {change['name']}: {change['summary']}"
        print(harmless(f"At {local_time(change['at'])}, {told}"))
    if found["demo_until"]:
        say(f"The history before {local_time(found['demo_until'])} is demo data.")
    return None


def _row(label: str, figures: dict[str, Any]) -> list[str | None]:
    depths = (figures["tasks_waiting"], figures["tasks_running"])
    times = (figures["wait"]["p50"], figures["wait"]["p95"], *figures["run_time"].values())
    return [
        label,
        *(None if depth is None else f"{depth:,.1f}" for depth in depths),
        *(f"{figures[name]:,}" for name in _COUNTS),
        *(None if seconds is None else format_estimate(seconds) for seconds in times),
    ]
