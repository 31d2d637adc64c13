"""Calls from a runner to its worker's task socket."""

import json
import os
import socket
from typing import Any


def call(name: str, **arguments: object) -> Any:
    request = {"token": os.environ["MULLIGAN_TASK_TOKEN"], "call": name, **arguments}
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answers:
        connection.settimeout(None)  # the project may have set a default
        connection.connect(os.environ["MULLIGAN_TASK_SOCKET"])
        connection.sendall(json.dumps(request, ensure_ascii=False).encode(errors="replace") + b"\n")
        answer = json.loads(answers.readline() or '{"message": "The worker did not answer."}')
    if "value" not in answer:
        raise ConnectionError(answer["message"])
    return answer["value"]
