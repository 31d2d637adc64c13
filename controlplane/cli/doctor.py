"""`mulligan doctor`."""

import typer

from controlplane import config, mounts, sqlite
from controlplane.cli.common import AsJson, connect, print_json, print_table
from controlplane.findings import Finding
from mulligan import Refused, Unreachable

app = typer.Typer()


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the server, database, Redis, scheduler and workers, and say what to do. Exits with 1 on an error."""
    client, status = connect(), 0
    try:
        found = client.call("GET", "status/")
        checks = [_check("server", "ok", f"Mulligan {found['version']} at {client.api.url}."), *found["checks"]]
    except Refused as refusal:
        checks, status = [_check("token", "error", str(refusal))], 3
    except Unreachable as error:
        checks, status = [_check("server", "error", str(error))], 4
        if sqlite.is_configured():  # it may be why the server did not start
            checks += _named("database from here", sqlite.check_library())
    said = {check["message"] for check in checks}
    checks += _named("data folder here", [f for f in mounts.check_data_folder() if f.message not in said])
    if config.setting("REDIS_URL"):
        checks += _redis_from_here()
    if as_json:
        print_json(checks)
    else:
        print_table(("", "", ""), [(check["level"], check["name"], check["message"]) for check in checks])
    raise typer.Exit(status or int(any(check["level"] == "error" for check in checks)))


def _redis_from_here() -> list[dict[str, str]]:
    """All that a worker on this machine needs."""
    from controlplane.wire.checks import check_redis

    try:
        found = check_redis(config.redis_url())
    except config.ConfigError as error:
        found = [Finding("error", str(error))]
    return _named("redis from here", found) or [_check("redis from here", "ok", "It answers.")]


def _named(name: str, found: list[Finding]) -> list[dict[str, str]]:
    return [_check(name, finding.level, finding.message) for finding in found]


def _check(name: str, level: str, message: str) -> dict[str, str]:
    return {"name": name, "level": level, "message": message}
