"""Registers an example's apps and submits its job: python examples/submit.py array"""

import json
import sys
from pathlib import Path

from mulligan import Client, ClientError

EXAMPLES = Path(__file__).resolve().parent


def submit(client: Client, folder: Path) -> int:
    example = json.loads((folder / "example.json").read_text())
    for app in example["apps"]:
        # This Python is known to have Mulligan, which the programs import.
        app["command"] = [sys.executable if word == "python" else word for word in app["command"]]
        app["cwd"] = str(folder)
    client.apply({"apps": example["apps"]})
    return client.submit(**example["job"])["id"]


def main() -> None:
    names = sorted(path.parent.name for path in EXAMPLES.glob("*/example.json"))
    if len(sys.argv) != 2 or Path(sys.argv[1]).name not in names:
        sys.exit(f"Name one example: {', '.join(names)}.")
    try:
        with Client(patience=1) as client:
            print(f"{client.api.url}/jobs/{submit(client, EXAMPLES / Path(sys.argv[1]).name)}/")
    except ClientError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
