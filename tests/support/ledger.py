"""The tests' program: notes its own run in a ledger, then becomes the shell script that it was given."""

import json
import os
import sys
import time

ledger, script, *arguments = sys.argv[1:]
run = {name.lower(): os.environ[f"MULLIGAN_{name}"] for name in ("JOB_ID", "TASK_INDEX", "ATTEMPT", "WORKER", "QUEUE")}
with open(ledger, "a") as file:  # noqa: PTH123 (pathlib would double the start-up time)
    file.write(json.dumps(run | {"at": time.time(), "pid": os.getpid(), "arguments": arguments}) + "\n")
os.execvp("sh", ["sh", "-c", script, "sh", *arguments])
