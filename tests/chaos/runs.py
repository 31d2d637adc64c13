"""The storm's workflow, and what each of its runs must come to by the jobs' own ledger."""

import json
from collections import Counter, defaultdict

PROMISES = ("step started twice", "step started early", "wrong value passed")
ALWAYS = 999
_RETRIED = {"retry.local": 1}
WORKFLOW = {
    "name": "pipeline",
    "parameters": {"items": {"type": "object"}, "failures": {"type": "integer"}},
    "steps": [
        {"name": "extract", "app": "quick-forked"},
        {"name": "check", "app": "quick-program", "params": {"failures": 1}, "policy": _RETRIED, "after": ["extract"]},
        {
            "name": "clean",
            "app": "quick-unforked",
            "each": "{{params.items}}",
            "params": {"failures": "{{item}}", "given": "{{steps.extract.result}}"},
            "policy": _RETRIED,
        },
        {
            "name": "load",
            "app": "quick-forked",
            "params": {"failures": "{{params.failures}}", "given": "{{steps.clean.results}}"},
            "policy": _RETRIED,
            "after": ["check"],
        },
        {"name": "publish", "app": "quick-program", "after": ["load"]},
        {"name": "alert", "app": "quick-program", "after": [{"step": "publish", "on": "failure"}]},
    ],
}
_STEPS = {step["name"]: step for step in WORKFLOW["steps"]}
# The steps whose every task must have succeeded before this one starts.
_NEEDS = {"check": ["extract"], "clean": ["extract"], "load": ["check", "clean"], "publish": ["load"]}
_NEEDS["alert"] = _NEEDS["load"]


def draw_params(dice):
    return {"items": dice.choices([0, 0, 1], k=dice.randrange(4)), "failures": dice.choice([0, 0, 1, ALWAYS])}


def jobs_of(victim, runs):
    """The steps' jobs as if they had been submitted, so that they are judged like the others."""
    rows = victim.query("SELECT id, run, name FROM jobs_job WHERE run IS NOT NULL")
    return {
        job: {
            "policy": _STEPS[name].get("policy", {}),
            "array": {"size": len(runs[run]["items"]) if "each" in _STEPS[name] else 1},
        }
        for job, run, name in rows
        if run in runs
    }


def judge_runs(victim, runs, verdict):
    verdict.facts["workflow runs"], verdict.promises = len(runs), (*verdict.promises, *PROMISES)
    broken, jobs = verdict.broken, defaultdict(dict)
    rows = victim.query("SELECT id, run, name, CAST(params AS text) FROM jobs_job WHERE run IS NOT NULL")
    broken["step started twice"] = [step for step, count in Counter(row[1:3] for row in rows).items() if count > 1]
    given = {job: json.loads(params).get("given") for job, _, _, params in rows}
    for job, run, name, _ in rows:
        jobs[run][name] = job
    states = dict(victim.query("SELECT id, state FROM workflows_run"))
    broken["wrong record"] += [f"run {run}" for run in states.keys() - runs.keys()]
    first_start, successes = _read_ledger(victim)

    for run, params in runs.items():
        own, fails = jobs[run], params["failures"] == ALWAYS
        expected = ("failed" if fails else "succeeded", _STEPS.keys() - {"publish" if fails else "alert"})
        if (states.get(run), own.keys()) != expected:
            broken["stuck" if states.get(run) == "running" else "lost"].append((f"run {run}", states.get(run), own))
            continue
        tasks = {name: range(len(params["items"]) if name == "clean" else 1) for name in own}
        for name, job in own.items():
            needed = [successes[own[parent], index] for parent in _NEEDS.get(name, ()) for index in tasks[parent]]
            began = first_start.get(job)
            if began is not None and not all(any(line < began for line in each.values()) for each in needed):
                broken["step started early"].append((run, name))
        cleaned = [successes[own["clean"], index] for index in tasks["clean"]]
        gathered = given[own["load"]]
        is_gathered = len(gathered) == len(cleaned) and all(map(dict.__contains__, cleaned, gathered))
        if not is_gathered or given[own["clean"]] not in successes[own["extract"], 0]:
            broken["wrong value passed"].append(run)


def _read_ledger(victim):
    """The line of each job's first start, and for each task the line of each success, by what that run returned."""
    first_start, successes = {}, defaultdict(dict)
    for position, line in enumerate(victim.ledger.read_text().splitlines()):
        word, job, index, *_ = line.split()
        if word == "start":
            first_start.setdefault(int(job), position)
        elif word == "success":
            successes[int(job), int(index)][line.partition(" ")[2]] = position
    return first_start, successes
