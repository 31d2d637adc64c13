"""`mulligan doctor`."""

from contextlib import closing

import typer

from controlplane import config
from controlplane.cli.common import AsJson, connect, print_json, print_table
from controlplane.client import Refused, Unreachable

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
    if config.setting("REDIS_URL"):
        checks.append(_redis_from_here())
    if as_json:
        print_json(checks)
    else:
        print_table(("", "", ""), [(check["level"], check["name"], check["message"]) for check in checks])
    raise typer.Exit(status or int(any(check["level"] == "error" for check in checks)))


def _redis_from_here() -> dict[str, str]:
    """All that a worker on this machine needs."""
    from redis import RedisError

    from controlplane.wire.channel import Channel

    try:
        with closing(Channel(config.redis_url())) as channel:
            channel.ping()
    except RedisError as error:
        return _check("redis from here", "error", f"{error} Start it, or check MULLIGAN_REDIS_URL.")
    return _check("redis from here", "ok", "It answers.")


def _check(name: str, level: str, message: str) -> dict[str, str]:
    return {"name": name, "level": level, "message": message}
