"""How the CLI finds the `mulligan up` on this machine."""

import json
from typing import NamedTuple

from mulligan import config

_FILE = "local.json"


class Login(NamedTuple):
    url: str
    token: str


def load() -> Login | None:
    try:
        return Login(**json.loads((config.data_dir() / _FILE).read_text()))
    except (OSError, ValueError, TypeError):
        return None


def save(login: Login) -> None:
    config.write_private(config.data_dir() / _FILE, json.dumps(login._asdict()))
