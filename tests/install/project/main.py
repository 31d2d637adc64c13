"""A user's project, which has only the client installed. It prints what it got back."""

import json
import sys
import traceback
from pathlib import Path

import numpy

import mulligan

with mulligan.Client() as client:
    app = {"name": "total", "function": "apps.reports:total", "python": sys.executable, "cwd": str(Path.cwd())}
    client.call("POST", "apps/", app)
    seen = {"result": client.call_app("total", amounts=list(numpy.arange(1, 4)))}
    seen["progress"] = next(client.jobs(app="total"))["progress"]
    seen["totals"] = [row["total"] for row in client.map("total", ({"amounts": [*range(n)]} for n in (1, 2, 3)))]
    try:
        client.call_app("total", amounts=[1], column="price")
    except mulligan.JobFailed as failure:
        seen |= {"raised": [failure.exception_class, failure.exception_message], "shown": traceback.format_exc()}
print(json.dumps(seen))
