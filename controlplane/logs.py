"""How Mulligan's own processes log."""

import logging

_QUIET = ("celery", "kombu", "httpx", "httpcore")


def configure(logfile: str | None = None, debug: bool = False) -> None:
    logging.basicConfig(
        level=logging.DEBUG if debug else logging.INFO,
        format="%(asctime)s %(levelname)s %(message)s",
        datefmt="%Y-%m-%d %H:%M:%S",
        filename=logfile,
        force=True,
    )
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.DEBUG if debug else logging.WARNING)
