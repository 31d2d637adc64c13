"""A workflow's steps: what each may say besides its job's fields, and the graph that they form."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import BadValue, FieldErrors, quote, suggest
from controlplane.core.workflows import references
from controlplane.core.workflows.conditions import On
from controlplane.core.workflows.references import Reference

MAX_STEPS = 1000
MAX_LINKS = 10_000

# What a run may use is checked when its workflow is saved, so no value may choose it.
_FIXED = ("app", "queue", "policy", "driver.app")
_ENOUGH_ERRORS = 100


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    spec: dict[str, Any]  # the fields of its job, and `each`
    after: dict[str, str]  # the condition on each step that it follows, also on those that it only refers to
    references: list[tuple[str, Reference]]  # each after its field

    @property
    def is_array(self) -> bool:
        """Or any other job that has a result for each of its tasks."""
        return any(self.spec.get(field) is not None for field in ("each", "array", "group", "service"))


def read_steps(given: object, parameters: Collection[str] | None) -> list[Node]:
    """In the order given. Each error's field begins with its step's position. Without `parameters`, any name passes."""
    listed = values.sequence(given)
    if not 1 <= len(listed) <= MAX_STEPS:
        raise BadValue(
            f"There are {len(listed):,} steps. A workflow has from 1 to {MAX_STEPS:,}; for more jobs, use `each`."
        )
    errors = FieldErrors()
    positions = _read_names(listed, errors)
    nodes: dict[str, Node] = {}
    for name, position in positions.items():
        with errors.at(str(position)):
            nodes[name] = _read_step(name, listed[position], positions, parameters)
        if len(errors.found) > _ENOUGH_ERRORS:
            break
    if (links := sum(len(node.after) for node in nodes.values())) > MAX_LINKS:
        errors.add("", f"The steps have {links:,} links between them. The limit is {MAX_LINKS:,}.")
    elif cycle := _cycle(nodes):
        errors.add(str(positions[cycle[0]]), f"These steps wait for each other: {' follows '.join(cycle)}.")
    for node in nodes.values():
        with errors.at(str(positions[node.name])):
            _check_results(node, nodes)
    errors.raise_any()
    return list(nodes.values())


def followers_of(nodes: Sequence[Node]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {node.name: [] for node in nodes}
    for node in nodes:
        for parent in node.after:
            found[parent].append(node.name)
    return found


def _read_names(listed: Sequence[Any], errors: FieldErrors) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, step in enumerate(listed):
        with errors.at(str(position)):
            if "name" not in values.mapping(step):
                raise BadValue("A step needs a name.")
            with errors.at(f"{position}.name"):
                if positions.setdefault(name := names.step(step["name"]), position) != position:
                    raise BadValue(f"An earlier step is named {name} too. Give each its own name.")
    return positions


def _read_step(name: str, given: dict[str, Any], steps: Collection[str], parameters: Collection[str] | None) -> Node:
    errors = FieldErrors()
    spec = {field: value for field, value in given.items() if field not in ("name", "after")}
    found = list(references.find(spec, errors))
    after = {}
    for field, reference in found:
        with errors.at(field):
            _check_reference(field, reference, spec, parameters)
            if reference.step is not None:
                after[_other_step(reference.step, name, steps)] = On.SUCCESS.value
        if len(errors.found) > _ENOUGH_ERRORS:
            break
    with errors.at("after"):
        after |= _read_after(given.get("after"), name, steps)
    if spec.get("each") is not None:
        _check_each(spec, errors)
    errors.raise_any()
    return Node(name, spec, after, found)


def _check_reference(
    field: str, reference: Reference, spec: Mapping[str, Any], parameters: Collection[str] | None
) -> None:
    if fixed := next((name for name in _FIXED if f"{field}.".startswith(f"{name}.")), None):
        raise BadValue(f"A step's {fixed} cannot come from a reference. Give it as it is.")
    if reference.is_item and spec.get("each") is None:
        raise BadValue(f"{reference} needs a list to take its items from. Give the step `each`.")
    if reference.is_item and field.partition(".")[0] != "params":
        raise BadValue(f"{reference} can stand only in params, since the tasks share everything else.")
    if reference.source[0] == "params" and parameters is not None and (name := reference.source[1]) not in parameters:
        raise BadValue(f"{reference}: the workflow has no parameter {quote(name)}.{suggest(name, parameters)}")


def _other_step(name: str, own: str, steps: Collection[str]) -> str:
    if name not in steps:
        raise BadValue(f"There is no step {quote(name)}.{suggest(name, set(steps) - {own})}")
    if name == own:
        raise BadValue(f"Step {own} cannot follow itself.")
    return name


def _read_after(given: object, own: str, steps: Collection[str]) -> dict[str, str]:
    errors, found = FieldErrors(), dict[str, str]()
    is_list = isinstance(given, list)
    for position, entry in enumerate(given if isinstance(given, list) else [] if given is None else [given]):
        with errors.at(str(position) if is_list else ""):
            name, on = _read_link(entry if isinstance(entry, dict) else {"step": entry})
            if _other_step(name, own, steps) in found:
                raise BadValue(f"Step {name} is listed twice. Keep one condition.")
            found[name] = on
        if len(errors.found) > _ENOUGH_ERRORS:
            break
    errors.raise_any()
    return found


def _read_link(given: Mapping[str, Any]) -> tuple[str, str]:
    errors = FieldErrors()
    if "true" in given:  # PyYAML, like all of YAML 1.1, reads the key `on` as true
        given = {"on": given["true"]} | {name: value for name, value in given.items() if name != "true"}
    errors.only(given, ("step", "on"))
    if "step" not in given:
        errors.add("step", "Name the step that this one follows.", "required")
    with errors.at("on"):
        on = values.choice(given.get("on", On.SUCCESS.value), [on.value for on in On])
    errors.raise_any()
    return values.text(given["step"]).strip(), on


def _check_each(spec: Mapping[str, Any], errors: FieldErrors) -> None:
    if not (isinstance(spec["each"], list) or references.stands_alone(spec["each"])):
        errors.add("each", f"{quote(spec['each'])} is not a list. Give one, or a reference and nothing else.")
    for kind in ("group", "service"):
        if spec.get(kind) is not None:
            errors.add(kind, "`each` makes an array. Give only one of the two.")
    if (array := spec.get("array")) is not None:
        with errors.at("array"):
            for field in sorted(values.mapping(array).keys() & {"size", "items", "open"}):
                errors.add(f"array.{field}", "`each` gives the array its tasks, so leave this out.")


def _cycle(nodes: Mapping[str, Node]) -> list[str]:
    try:
        TopologicalSorter({name: node.after for name, node in nodes.items()}).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def _check_results(node: Node, nodes: Mapping[str, Node]) -> None:
    errors = FieldErrors()
    for field, reference in node.references:
        if (parent := nodes.get(reference.step or "")) and reference.source[2] in ("result", "results"):
            meant, has = ("results", "a result for each task") if parent.is_array else ("result", "one result")
            if reference.source[2] != meant:
                errors.add(field, f"{reference}: step {parent.name} has {has}. Give steps.{parent.name}.{meant}.")
    errors.raise_any()
