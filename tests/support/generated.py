"""Things that have a form, with text that is awkward to show in one. Each gives its page and its REST route."""

_PIECES = [
    "a",
    "B c",
    " ",
    "\n",
    "\r\n",
    "\r",
    "\t",
    "'",
    '"',
    "\\",
    "\\\n",
    ",",
    "=",
    "[",
    "<b>",
    "&amp;",
    "é",
    "$x",
    "#",
]
_PIECES += ["\u2028", "\x85", "\x0c", "😀"]


def text(random):
    return "".join(random.choices(_PIECES, k=random.randint(0, 5)))


def some(random, options):
    return {name: value for name, value in options.items() if random.random() < 0.7}


def _parameters(random):
    choices = [f"x{text(random)}", f"y{text(random)}"]
    kinds = {
        "words": {"type": "string", "default": text(random), "allow_dash": True},
        "count": {"type": "integer", "default": 0, "min": -1},
        "ratio": {"type": "number", "default": random.choice([1e-7, 1.5, 2, 1e22]), "max": 1e30},
        "loud": {"type": "boolean", "default": False},
        "mode": {"type": "choice", "choices": choices, "default": choices[1]},
        "more": {"type": "list", "default": [text(random), 1.5]},
        "thing": {"type": "object", "default": random.choice([None, "5", {"a": [text(random)]}])},
    }
    return {name: kind | some(random, {"description": text(random)}) for name, kind in kinds.items()}


def app(api, random, name):
    runs = random.choice([{"command": ["sh", "-c", text(random), text(random)]}, {"function": "a.b:f"}])
    fields = {
        "description": text(random),
        "parameters": _parameters(random),
        "env": {"A": text(random), "B": text(random)},
        "pass_env": ["KEY", "OTHER"],
        "cwd": f"/{text(random)}",
        "ready": {"output": random.choice(["^up ", "a\nb", " "])},
        "requires": {"labels": {"gpu": "a 100"}, "cpus": 0.5, "memory": 1001},
        "concurrency": {"key": "a b", "limit": 2},
        "rate_limit": "10/m",
    }
    api.post("apps/", {"name": name} | runs | some(random, fields))
    return f"/apps/{name}/edit/", f"apps/{name}/", {"description": "new"}


def queue(api, random, name):
    fields = {"state": "paused", "weight": 1 / 3, "max_running": 0, "max_pending": 5, "rate_limit": "5/2min"}
    api.post("queues/", {"name": name} | some(random, fields))
    return f"/queues/{name}/edit/", f"queues/{name}/", {"ordering": "fair"}


def _steps(random):
    return [{"name": "one", "app": "echo", "params": {"text": text(random)}}, {"name": "two", "app": "echo"}]


def _echo(api):
    if "echo" not in [each["name"] for each in api.all("apps/")]:
        api.post("apps/", {"name": "echo", "command": ["true"], "parameters": {"text": {"default": "hi"}}})


def workflow(api, random, name):
    _echo(api)
    fields = {"name": name, "description": text(random), "parameters": _parameters(random), "steps": _steps(random)}
    api.post("workflows/", fields)
    return f"/workflows/{name}/edit/", f"workflows/{name}/", {}


def schedule(api, random, name):
    _echo(api)
    job = {
        "params": {"text": text(random)},
        "name": text(random),
        "tags": ["a,b", f"t{text(random)}"],
        "policy": {"backoff.base": 0.0015, "backoff.max": None, "retry.rules": [{"output": "a b", "action": "fail"}]},
        "requires": {"cpus": 2},
        "priority": -3,
        "array": random.choice([{"size": 3, "max_running": 2}, {"items": [{"text": text(random)}]}]),
    }
    work = {"job": {"app": "echo"} | some(random, job)}
    if random.random() < 0.3:
        workflow(api, random, name)
        work = {"workflow": {"name": name, "params": {"words": text(random), "ratio": 1e-7, "thing": {"a": 1}}}}
    api.post("schedules/", {"name": name, "cron": "0 0 1 1 *", "timezone": "Europe/Berlin", "enabled": False} | work)
    return f"/schedules/{name}/edit/", f"schedules/{name}/", {"overlap": "allow"}


def team(api, random, name):
    grants = [{"queue": "default", "role": random.choice(["viewer", "operator"])}]
    api.post("teams/", {"name": name} | some(random, {"members": ["a.b@c", "é+x"], "grants": grants}))
    return f"/teams/{name}/edit/", f"teams/{name}/", {}


def user(api, random, name):
    team(api, random, name)
    api.post("users/", {"name": name, "has_password": False} | some(random, {"teams": [name], "role": "viewer"}))
    return f"/users/{name}/edit/", f"users/{name}/", {"email": "new@example.com"}


def notification(api, random, name):
    events = random.sample(["job.failed", "worker.lost", "breaker.closed", "job.succeeded"], 2)
    fields = {"name": 'On "call"', "events": events, "tags": [f"t{text(random)}"], "apps": ["not-yet"]}
    made = api.post("notifications/", {"url": "http://127.0.0.1:9/", "enabled": False} | some(random, fields))
    return f"/notifications/{made['id']}/edit/", f"notifications/{made['id']}/", {"name": "new"}


def policy(api, random, name):
    rules = [
        {"name": f"n{text(random)}", "output": random.choice(["a\nb", " ", "(?i)x", "(?i)", "X"]), "action": "fail"},
        {"exit_codes": [1, "3-5"], "action": "reput", "delay": 0.0015, "memory_factor": 1.5},
    ]
    values = {"backoff.base": 0.0015, "backoff.max": None, "attempt.log_limit": 1001, "retry.reput_queues": []}
    values |= {"retry.rules": random.choice([rules, rules, []]), "breaker.failure_rate": 1 / 3}
    api.post("queues/", {"name": name})
    api.patch(f"policies/queue:{name}/", {"values": some(random, values), "locked": ["backoff.max"]})
    return f"/policies/queue:{name}/", f"policies/queue:{name}/", {}


MAKERS = (app, queue, workflow, schedule, team, user, notification, policy)
