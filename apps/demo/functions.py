"""The demo's Python functions."""

import logging
import random
import time

import mulligan

logger = logging.getLogger(__name__)


def report(day: str) -> int:
    """A function with a bug that no retry cures."""
    logger.info("Summing the sales of %s", day)
    time.sleep(1)
    totals = {"north": 1200, "south": 900}
    return totals["west"]


def index(pages: int = 40) -> dict[str, int]:
    """A function that shows its progress, and asks to be retried when it is throttled."""
    task, words = mulligan.current_task(), 0
    for page in range(1, pages + 1):
        time.sleep(0.25)
        if page == 5 and task.attempt == 1 and random.random() < 0.5:
            raise mulligan.Retry("The search server is throttling us.", after=5)
        words += random.randint(200, 900)
        task.progress(page, pages, f"{words:,} words")
    logger.info("Indexed %s pages", pages)
    return {"pages": pages, "words": words}


def clean(file: str) -> int:
    """A function that a workflow calls for each file. It returns the number of good rows."""
    logger.info("Cleaning %s", file)
    time.sleep(random.uniform(0.3, 1))
    return random.randint(800, 1200)


def currencies(markets: list[str]) -> list[str]:
    """A function that finds the currencies in which some markets pay."""
    time.sleep(0.5)
    return sorted({{"us": "USD", "ch": "CHF"}.get(market, "EUR") for market in markets})


def publish(rows: int) -> str:
    """The last step of a workflow that went well."""
    time.sleep(0.5)
    return f"Published {rows:,} orders"
