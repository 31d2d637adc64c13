"""What programs may rely on, as a set of statements. A later release may only add to it."""

import typer

from controlplane.cli.main import app

# The last is a hash of an enum's values, which changes when one is added. The values themselves are promises.
_NO_PROMISE = ("description", "summary", "title", "example", "examples", "x-spec-enum-id")


def of_commands(command=None, name="mulligan"):
    command = command or typer.main.get_command(app)
    found = {name, *(f"{name} {flag}" for part in command.params for flag in (*part.opts, *part.secondary_opts))}
    for word, child in getattr(command, "commands", {}).items():
        found |= of_commands(child, f"{name} {word}")
    return found


def of_api(schema):
    return set(_statements(schema, schema["paths"], ()))


def demands(statements):
    """What a request must hold."""
    return {s for s in statements if " required " in s and " responses " not in s}


def _statements(schema, node, path):
    if isinstance(node, list):
        for item in node:
            yield from _statements(schema, item, (*path, item["name"]) if path[-1] == "parameters" else path)
    elif not isinstance(node, dict):
        yield " ".join(map(str, (*path, node)))
    elif "$ref" in node:
        yield from _statements(schema, schema["components"]["schemas"][node["$ref"].rpartition("/")[2]], path)
    else:
        yield " ".join(path)
        for key, value in node.items():
            if key not in _NO_PROMISE or path[-1] == "properties":
                yield from _statements(schema, value, (*path, key))
