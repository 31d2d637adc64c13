"""The kinds of value that a policy key can hold."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from controlplane.core import names, units, values
from controlplane.core.faults import BadValue, quote


class Kind(ABC):
    choices: tuple[str, ...] = ()

    @abstractmethod
    def read(self, value: object) -> Any:
        """The stored form of a value given as JSON or typed as text."""

    @abstractmethod
    def schema(self) -> dict[str, Any]:
        """What `read` takes, for OpenAPI."""

    def write(self, value: Any) -> str:
        """Text that `read` turns back into `value`."""
        return str(value)


@dataclass(frozen=True)
class Count(Kind):
    least: int = 0
    most: int = 1_000_000

    def read(self, value: object) -> int:
        return values.integer(value, self.least, self.most)

    def schema(self) -> dict[str, Any]:
        return {"type": "integer", "minimum": self.least, "maximum": self.most}


@dataclass(frozen=True)
class Number(Kind):
    least: float
    most: float

    def read(self, value: object) -> float:
        return values.number(value, self.least, self.most)

    def schema(self) -> dict[str, Any]:
        return {"type": "number", "minimum": self.least, "maximum": self.most}


@dataclass(frozen=True)
class Duration(Kind):
    instead_of_zero: str = ""  # when set, 0 is refused with this advice

    def read(self, value: object) -> float:
        seconds = units.duration(value)
        if self.instead_of_zero and not seconds:
            raise BadValue(
                f"{quote(value)} is too short. Give a duration above 0, such as 3s, or {self.instead_of_zero}."
            )
        return seconds

    def schema(self) -> dict[str, Any]:
        return {"oneOf": [{"type": "number", "minimum": 0}, {"type": "string", "example": "1h30m"}]}

    def write(self, value: float) -> str:
        return units.write_duration(value)


class Size(Kind):
    def read(self, value: object) -> int:
        return units.size(value)

    def schema(self) -> dict[str, Any]:
        return {"oneOf": [{"type": "integer", "minimum": 0}, {"type": "string", "example": "512MiB"}]}

    def write(self, value: int) -> str:
        return units.write_size(value)


class Choice(Kind):
    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def read(self, value: object) -> str:
        return values.choice(value, self.choices)

    def schema(self) -> dict[str, Any]:
        return {"type": "string", "enum": list(self.choices)}


class Switch(Kind):
    choices = ("on", "off")

    def read(self, value: object) -> bool:
        return values.boolean(value)

    def schema(self) -> dict[str, Any]:
        return {"type": "boolean"}

    def write(self, value: bool) -> str:
        return "on" if value else "off"


class QueueNames(Kind):
    most = 100

    def read(self, value: object) -> list[str]:
        if isinstance(value, str):
            value = [] if value.strip() == "[]" else value.replace(",", " ").split()
        listed = values.sequence(value)
        if len(listed) > self.most:
            raise BadValue(f"{len(listed):,} queues are too many. Give {self.most} or fewer; the last repeats.")
        return [names.queue(name) for name in listed]

    def schema(self) -> dict[str, Any]:
        return {"type": "array", "items": {"type": "string"}, "maxItems": self.most}

    def write(self, value: list[str]) -> str:
        return ", ".join(value) or "[]"


@dataclass(frozen=True)
class Limit(Kind):
    """Another kind, or null for no limit."""

    kind: Kind

    def read(self, value: object) -> Any:
        if value is None or (isinstance(value, str) and value.strip().lower() in ("null", "none", "no limit")):
            return None
        return self.kind.read(value)

    def schema(self) -> dict[str, Any]:
        return self.kind.schema() | {"nullable": True}

    def write(self, value: Any) -> str:
        return "no limit" if value is None else self.kind.write(value)
