"""How far a task or a job has come, and how that is worded."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self


class Progress(NamedTuple):
    done: float
    total: float | None = None
    message: str = ""

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["done"], stored["total"], stored["message"])

    @property
    def percent(self) -> int | None:
        """Rounded down, so that 100 means done."""
        return int(min(100, round(self.done / self.total * 100, 6))) if self.total else None

    @property
    def amount(self) -> str:
        """As "30 of 120 (25%)"."""
        whole = "" if self.total is None else f" of {_number(self.total)}"
        return _number(self.done) + whole + ("" if self.percent is None else f" ({self.percent}%)")


def _number(amount: float) -> str:
    return f"{amount:,.2f}".rstrip("0").rstrip(".") if amount < 1e18 else f"{amount:.3g}"
