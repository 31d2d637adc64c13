import itertools
import json
import textwrap
import threading
from types import SimpleNamespace

import pytest

from controlplane.wire.messages import Assignment, AttemptLimits, FunctionCall

PRELUDE = """
import os, subprocess, sys, threading, time
with open("imports", "a") as ledger:
    print(os.getpid(), file=ledger)
del ledger
"""


class Project:
    """A module `jobs` in the worker's folder, which keeps its own ledger of imports."""

    def __init__(self, folder, executor, heard):
        self.folder, self.executor, self.heard, self.numbers = folder, executor, heard, itertools.count(1)

    def write(self, source):
        (self.folder / "jobs.py").write_text(PRELUDE + textwrap.dedent(source))

    @property
    def imports(self):
        ledger = self.folder / "imports"
        return list(map(int, ledger.read_text().split())) if ledger.exists() else []

    def call(
        self, params=None, *, target="jobs:work", version=1, python=None, stop=None, terms=None, app="a", **fields
    ):
        number = next(self.numbers)
        own = {f"MULLIGAN_{name}": str(number) for name in ("JOB_ID", "TASK_INDEX", "ATTEMPT", "SIZE")}
        function = FunctionCall(app, version, target, python, json.dumps(params or {}), own)
        limits = AttemptLimits(**{"idle_timeout": 300, "exit_grace": 2} | (terms or {}))
        report = self.executor.run(
            Assignment(number, [], limits, function=function, **fields), stop or threading.Event(), self.heard
        )
        self.heard.text()
        chunks = sorted((c for c in self.heard.chunks if c.ticket.number == number), key=lambda chunk: chunk.offset)
        logs = {name: b"".join(c.data for c in chunks if c.stream == name).decode() for name in ("stdout", "stderr")}
        seen = {name: getattr(report, name) for name in report.__struct_fields__}
        return SimpleNamespace(**seen | logs | {"result": report.result and json.loads(report.result)})


@pytest.fixture
def project(tmp_path, executor, guardian, heard):
    guardian.extend_lease(float("inf"))
    return Project(tmp_path, executor, heard)
