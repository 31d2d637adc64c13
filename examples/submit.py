"""Registers an example's apps and submits its job: python examples/submit.py array"""

import json
import sys
from pathlib import Path

from controlplane.client.rest import Api, Refused, Unreachable, find_login

EXAMPLES = Path(__file__).resolve().parent


def submit(api: Api, folder: Path) -> int:
    example = json.loads((folder / "example.json").read_text())
    known = {app["name"] for app in api.all("apps/")}
    for app in example["apps"]:
        # This Python is known to have Mulligan, which the programs import.
        command = [sys.executable if word == "python" else word for word in app["command"]]
        method, path = ("PATCH", f"apps/{app['name']}/") if app["name"] in known else ("POST", "apps/")
        api.request(method, path, json=app | {"command": command, "cwd": str(folder)})
    return api.request("POST", "jobs/", json=example["job"]).json()["id"]


def main() -> None:
    names = sorted(path.parent.name for path in EXAMPLES.glob("*/example.json"))
    if len(sys.argv) != 2 or Path(sys.argv[1]).name not in names:
        sys.exit(f"Name one example: {', '.join(names)}.")
    api = Api(find_login())
    try:
        print(f"{api.url}/jobs/{submit(api, EXAMPLES / Path(sys.argv[1]).name)}/")
    except (Refused, Unreachable) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
