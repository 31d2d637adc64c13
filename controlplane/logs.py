"""How Mulligan's own processes log."""

import json
import logging
import sys
from datetime import UTC, datetime

from controlplane import config

_QUIET = ("axes", "celery", "kombu", "httpx", "httpcore")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        return json.dumps(entry | ({"exception": self.formatException(record.exc_info)} if record.exc_info else {}))


def _without_refusals_traceback(record: logging.LogRecord) -> bool:
    """Django logs one for a 403 or a 400, which is no fault of the server's."""
    if record.exc_info and getattr(record, "status_code", 500) < 500:
        record.exc_info = record.exc_text = None
    return True


def wants_json() -> bool:
    if (wanted := config.setting("LOG_FORMAT", "text").lower()) not in ("text", "json"):
        raise config.ConfigError("MULLIGAN_LOG_FORMAT must be text or json.")
    return wanted == "json"


def configure(logfile: str | None = None, debug: bool = False) -> None:
    handler = logging.FileHandler(logfile) if logfile else logging.StreamHandler(sys.stderr)
    plain = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_JsonLines() if wants_json() else plain)
    handler.addFilter(_without_refusals_traceback)
    logging.basicConfig(level=logging.DEBUG if debug else logging.INFO, handlers=[handler], force=True)
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.DEBUG if debug else logging.WARNING)
