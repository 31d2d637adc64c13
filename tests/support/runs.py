"""Workflows on the rig."""

import json

from controlplane.core.outcomes import Outcome

NIGHTLY = [
    {"name": "extract", "app": "any", "params": {"day": "{{params.day}}"}},
    {"name": "clean", "app": "any", "each": "{{steps.extract.result.files}}", "params": {"file": "{{item}}"}},
    {"name": "load", "app": "any", "params": {"counts": "{{steps.clean.results}}"}},
    {"name": "alert", "app": "any", "after": [{"step": "load", "on": "failure"}]},
]


def step(name, *after, **fields):
    """Each of `after` is a name, or "name:condition"."""
    links = [dict(zip(("step", "on"), each.split(":"), strict=False)) for each in after]
    return {"name": name, "app": "any", "after": links, **fields}


class Runs:
    """With one worker, and an app named `any`: a function that takes any parameters and is never retried."""

    def __init__(self, rig, slots=8):
        self.rig, self.api = rig, rig.api
        self.api.post("apps/", {"name": "any", "function": "tasks:work"})
        self.api.set_policy("global", {"retry.local": 0, "retry.reput": 0})
        self.worker = rig.join("a", slots=slots, runs=["function"])
        self.id = None

    def start(self, steps, name="flow", **params):
        parameters = {name: {"type": "object"} for name in params}
        self.api.post("workflows/", {"name": name, "parameters": parameters, "steps": steps})
        self.id = self.api.post(f"workflows/{name}/runs/", {"params": params})["id"]
        self.rig.run()
        return self.id

    @property
    def run(self):
        return self.api.get(f"runs/{self.id}/")

    @property
    def states(self):
        return {each["name"]: each["state"] for each in self.run["steps"]}

    def step(self, name):
        return next(each for each in self.run["steps"] if each["name"] == name)

    def job(self, name):
        return self.api.job(self.step(name)["job"])

    def finish(self, name, result=None, index=None):
        self.worker.finish(self.step(name)["job"], index=index, result=json.dumps(result))

    def fail(self, name, index=None):
        self.worker.fail(self.step(name)["job"], index=index)

    def confirm_stop(self, name):
        self.worker.finish(self.step(name)["job"], Outcome.CANCELLED)

    def act(self, verb, **body):
        answer = self.api.post(f"runs/{self.id}/{verb}/", body)
        self.rig.run()
        return answer
