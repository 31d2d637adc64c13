"""The kinds of value that a policy key can hold."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from controlplane.core.parsing import names, units, values
from controlplane.core.parsing.errors import BadValue, quote
from controlplane.core.policy import rules


class ValueType(ABC):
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

    def brief(self, value: Any) -> str:
        """Text for a list of settings."""
        return self.write(value)

    def queues_in(self, value: Any) -> list[str]:
        """The queues that a stored value names."""
        return []


@dataclass(frozen=True)
class Count(ValueType):
    least: int = 0
    most: int = 1_000_000

    def read(self, value: object) -> int:
        return values.integer(value, self.least, self.most)

    def schema(self) -> dict[str, Any]:
        return {"type": "integer", "minimum": self.least, "maximum": self.most}


@dataclass(frozen=True)
class Number(ValueType):
    least: float
    most: float

    def read(self, value: object) -> float:
        return values.number(value, self.least, self.most)

    def schema(self) -> dict[str, Any]:
        return {"type": "number", "minimum": self.least, "maximum": self.most}


@dataclass(frozen=True)
class Duration(ValueType):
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


class Size(ValueType):
    def read(self, value: object) -> int:
        return units.size(value)

    def schema(self) -> dict[str, Any]:
        return {"oneOf": [{"type": "integer", "minimum": 0}, {"type": "string", "example": "512MiB"}]}

    def write(self, value: int) -> str:
        return units.write_size(value)


class Choice(ValueType):
    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def read(self, value: object) -> str:
        return values.choice(value, self.choices)

    def schema(self) -> dict[str, Any]:
        return {"type": "string", "enum": list(self.choices)}


class Switch(ValueType):
    choices = ("on", "off")

    def read(self, value: object) -> bool:
        return values.boolean(value)

    def schema(self) -> dict[str, Any]:
        return {"type": "boolean"}

    def write(self, value: bool) -> str:
        return "on" if value else "off"


class QueueList(ValueType):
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

    def queues_in(self, value: list[str]) -> list[str]:
        return value


class Rules(ValueType):
    def read(self, value: object) -> list[dict[str, Any]]:
        return rules.read_rules(values.load_json(values.text(value).encode()) if isinstance(value, str) else value)

    def schema(self) -> dict[str, Any]:
        properties = {
            "name": {"type": "string"},
            "outcomes": {"type": "array", "items": Choice(*rules.OUTCOMES).schema()},
            "exit_codes": {"type": "array", "items": {"oneOf": [{"type": "integer"}, {"type": "string"}]}},
            "signals": {"type": "array", "items": {"type": "string", "example": "SIGKILL"}},
            "exceptions": {"type": "array", "items": {"type": "string", "example": "requests.Timeout"}},
            "output": {"type": "string"},
            "action": Choice(*rules.ACTIONS).schema(),
            "queue": {"type": "string"},
            "delay": Duration().schema(),
            "memory_factor": {"type": "number", "minimum": 1},
            "timeout_factor": {"type": "number", "minimum": 1},
        }
        rule = {"type": "object", "properties": properties, "required": ["action"]}
        return {"type": "array", "items": rule, "maxItems": rules.MAX_RULES}

    def write(self, value: list[dict[str, Any]]) -> str:
        in_order = [{field: rule[field] for field in rules.FIELDS if field in rule} for rule in value]
        return "[" + ",\n ".join(json.dumps(rule, ensure_ascii=False) for rule in in_order) + "]"

    def brief(self, value: list[dict[str, Any]]) -> str:
        return "; ".join(f"{rules.title(rule)}: {rule['action']}" for rule in value) or "none"

    def queues_in(self, value: list[dict[str, Any]]) -> list[str]:
        return [rule["queue"] for rule in value if "queue" in rule]


@dataclass(frozen=True)
class Portion(ValueType):
    """A count of tasks, or a share of them such as "5%"."""

    least: int = 0

    def read(self, value: object) -> int | str:
        if isinstance(value, str) and value.strip().endswith("%"):
            return f"{values.number(value.strip()[:-1], 0, 100)}%"
        if isinstance(value, float) and 0 < value < 1:
            raise BadValue(f'{quote(value)} is not a count. For a share, give "{value * 100:g}%".')
        return values.integer(value, self.least, 1_000_000)

    def schema(self) -> dict[str, Any]:
        return {"oneOf": [{"type": "integer", "minimum": self.least}, {"type": "string", "example": "5%"}]}


@dataclass(frozen=True)
class Limit(ValueType):
    """Another kind, or null for no limit."""

    kind: ValueType

    def read(self, value: object) -> Any:
        if value is None or (isinstance(value, str) and value.strip().lower() in ("null", "none", "no limit")):
            return None
        return self.kind.read(value)

    def schema(self) -> dict[str, Any]:
        return self.kind.schema() | {"nullable": True}

    def write(self, value: Any) -> str:
        return "no limit" if value is None else self.kind.write(value)
