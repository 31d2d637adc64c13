"""What a check of the surroundings found. Processes say it when they start, and `mulligan doctor` lists it."""

import logging
from collections.abc import Sequence
from typing import Literal, NamedTuple

from controlplane.config import ConfigError

logger = logging.getLogger(__name__)


class Finding(NamedTuple):
    level: Literal["warning", "error"]
    message: str
    is_fatal: bool = False  # other errors may pass, so a process starts and waits


def raise_fatal(found: Sequence[Finding]) -> None:
    if fatal := [finding.message for finding in found if finding.is_fatal]:
        raise ConfigError("\n".join(fatal))


def announce(found: Sequence[Finding]) -> None:
    raise_fatal(found)
    for finding in found:
        logger.log(logging.ERROR if finding.level == "error" else logging.WARNING, "%s", finding.message)
