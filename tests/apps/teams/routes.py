"""Every route and page, with the role that it takes on a team's queue. The walk fails for one that is not here.

A path or body names a team's things as $queue, $failed and so on; see `tests.support.teams.names_of`.
"""

from typing import Any, NamedTuple

ANYONE, VIEWER, SUBMITTER, OPERATOR = "member", "viewer", "submitter", "operator"
NOBODY = "admin"  # no team gives enough


class Ask(NamedTuple):
    method: str
    path: str
    role: str = VIEWER
    body: Any = None


def reads(*paths, role=VIEWER):
    return [Ask("GET", path, role) for path in paths]


def posts(*paths, role=OPERATOR, body=None):
    return [Ask("POST", path, role, body) for path in paths]


JOB = {"app": "hello", "queue": "$queue"}
STEPS = [{"name": "a", **JOB}]
SCOPES = ("queue:$queue", "app:$app", "job:$waiting")
CHANGE = {"values": {"retry.local": 3, "retry.rules": [{"output": "cannot open", "action": "succeed"}]}}
TOPIC = {"scope": "queue:$queue", "kind": "set_timeout"}
FILTERS = ("", "state=failed", "queue=$queue", "app=$app", "tag=$word", "cause=$cause", "id=$failed", "run=$run")
FILTERS += ("key=$word", "worker=shared", "exception=ValueError", "celery_parent=of-all", "reason=no_matching_worker")
SELECTIONS = ("", "app=$app", "queue=$queue", "worker=shared")

# These succeed whatever they name, and must then find nothing of another team's.
FILTERED_ROUTES = [
    Ask("POST", "jobs/actions/", SUBMITTER, {"action": "cancel", "filter": {"queue": "$queue"}}),
    Ask("POST", "jobs/actions/preview/", SUBMITTER, {"action": "cancel", "filter": {"queue": "$queue"}}),
    Ask("POST", "jobs/actions/", OPERATOR, {"action": "run-now", "filter": {"id": "$waiting"}}),
]
FILTERED_PAGES = posts("/jobs/actions/?tag=$word", role=SUBMITTER, body={"action": "cancel", "scope": "matching"})
ROUTES = [
    *FILTERED_ROUTES,
    *reads("apps/", "audit/", "configuration/", "queues/", "runs/", "schedules/", "status/", role=ANYONE),
    *reads("teams/", "workers/", "workflows/", "policies/global/", "policies/global/revisions/", role=ANYONE),
    *reads(*(f"jobs/?{query}" for query in FILTERS), "runs/?workflow=$workflow", role=ANYONE),
    *reads(*(f"failures/{part}?{query}" for part in ("", "retries/") for query in SELECTIONS), role=ANYONE),
    *reads("apps/$app/", "apps/$app/versions/", "apps/$app/versions/1/", "apps/hello/", "policies/app:hello/"),
    *reads("queues/$queue/stats/", "apps/$app/stats/", "apps/hello/stats/"),
    *reads("attempts/$attempt/output/"),
    *reads("attempts/$attempt/", "attempts/$attempt/log/?stream=stderr", "failures/$cause/"),
    *reads(*(f"jobs/$failed/{part}" for part in ("", "?wait=1s", "attempts/", "events/", "tasks/")), "jobs/$celery/"),
    *reads(*(f"policies/{scope}/{part}" for scope in SCOPES for part in ("", "revisions/"))),
    *reads("queues/$queue/", "runs/$run/", "runs/$run/?wait=1s", "schedules/$schedule/", "schedules/$schedule-flow/"),
    *reads("workers/$worker/", "workers/shared/", "workflows/$workflow/", "workflows/$workflow/runs/"),
    *reads("jobs/actions/$action/", "teams/$team/", role=NOBODY),  # only one's own
    *reads(*(f"{path}?{query}" for path in ("usage/", "usage/csv/") for query in ("", "queue=$queue")), role=ANYONE),
    *reads("suggestions/", "suggestions/?queue=$queue", "suggestions/?app=$app", role=ANYONE),
    *posts("suggestions/dismiss/", "suggestions/restore/", body=TOPIC),
    *reads("tokens/", role=ANYONE),
    *reads("users/", "users/$team-lead/", role=NOBODY),
    *posts("users/", "users/$team-lead/password/", "users/$team-lead/reset-password/", role=NOBODY),
    *(Ask(verb, "users/$team-lead/", NOBODY) for verb in ("PATCH", "DELETE")),
    Ask("DELETE", "tokens/$token/", NOBODY),
    Ask("DELETE", "workers/$worker/", NOBODY),
    *reads("notifications/conditions/", role=NOBODY),
    *reads("notifications/", "notifications/1/", "notifications/1/deliveries/", role=NOBODY),
    *posts("notifications/", "notifications/1/test/", role=NOBODY),
    *(Ask(verb, "notifications/1/", NOBODY) for verb in ("PATCH", "DELETE")),
    *reads("webhooks/", "webhooks/1/", "webhooks/1/deliveries/", role=NOBODY),
    *posts("policies/global/preview/", role=ANYONE, body=CHANGE),
    *posts(*(f"policies/{scope}/preview/" for scope in (*SCOPES, "app:hello")), role=VIEWER, body=CHANGE),
    Ask("POST", "jobs/", SUBMITTER, JOB),
    Ask("POST", "jobs/", SUBMITTER, {"app": "$app", "queue": "ours"}),
    Ask("POST", "jobs/", SUBMITTER, {"app": "hello", "queue": "ours", "driver": {"app": "$app"}}),
    Ask("POST", "jobs/", SUBMITTER, {"app": "hello", "queue": "ours", "depends_on": [{"job": "$failed"}]}),
    Ask("POST", "jobs/", SUBMITTER, {"app": "hello", "queue": "ours", "policy": {"retry.reput_queues": ["$queue"]}}),
    Ask("POST", "jobs/bulk/", SUBMITTER, {"jobs": [JOB]}),
    Ask("POST", "django-tasks/", SUBMITTER, {"task": "shop.tasks.new", "queue": "$queue"}),
    Ask("POST", "django-tasks/", SUBMITTER, {"task": "shop.tasks.new", "queue": "ours", "default_queue": "$queue"}),
    *posts("workflows/$workflow/runs/", "failures/$cause/retry/", role=SUBMITTER),
    *posts("jobs/$running/cancel/", "jobs/$failed/retry/", "jobs/$waiting/run-now/", "jobs/$waiting/use-latest/"),
    *posts("queues/$spare/close-breaker/", "runs/$going_run/cancel/", "runs/$run/retry/"),
    *posts("schedules/$schedule/run/", "schedules/$schedule-flow/run/", body={"overlap": "replace"}),
    *posts(*(f"policies/{scope}/rollback/" for scope in SCOPES), body={"revision": 0}),
    *(Ask("PATCH", f"policies/{scope}/", OPERATOR, CHANGE) for scope in SCOPES),
    Ask(
        "PATCH", "policies/queue:ours/", OPERATOR, {"values": {"retry.rules": [{"action": "reput", "queue": "$queue"}]}}
    ),
    Ask("PATCH", "jobs/$waiting/", OPERATOR, {"priority": 1}),
    Ask("POST", "queues/", OPERATOR, {"name": "$queue.new"}),
    Ask("PATCH", "queues/$queue/", OPERATOR, {"state": "paused"}),
    Ask("DELETE", "queues/$spare/", OPERATOR),
    Ask("POST", "schedules/", OPERATOR, {"name": "new", "cron": "@daily", "job": JOB}),
    Ask("POST", "schedules/", OPERATOR, {"name": "new", "cron": "@daily", "workflow": "$workflow"}),
    Ask("PATCH", "schedules/$schedule/", OPERATOR, {"enabled": False}),
    Ask("PATCH", "schedules/ours/", OPERATOR, {"job": JOB}),
    Ask("DELETE", "schedules/$schedule/", OPERATOR),
    Ask("POST", "workflows/", OPERATOR, {"name": "new", "steps": STEPS}),
    Ask("PATCH", "workflows/$workflow/", OPERATOR, {"description": "x"}),
    Ask("PATCH", "workflows/ours/", OPERATOR, {"steps": STEPS}),
    Ask("DELETE", "workflows/$workflow-spare/", OPERATOR),
    Ask("POST", "configuration/", OPERATOR, {"queues": [{"name": "$queue", "weight": 2}]}),
    Ask("POST", "configuration/", OPERATOR, {"policies": {"queue:$queue": CHANGE}}),
    Ask("POST", "configuration/", NOBODY, {"apps": [{"name": "$app", "command": ["true"]}]}),
    Ask("POST", "configuration/", NOBODY, {"teams": [{"name": "$team"}]}),
    *(Ask("PATCH", f"policies/{scope}/", NOBODY, CHANGE) for scope in ("global", "app:hello")),
    *posts("apps/", "apps/$app/versions/1/restore/", "celery/hand-back/", "jobs/run/", "teams/", role=NOBODY),
    *posts("webhooks/", "webhooks/1/ping/", role=NOBODY),
    *posts(*(f"workers/$worker/{verb}/" for verb in ("drain", "resume", "unquarantine")), role=NOBODY),
    *(
        Ask(verb, path, NOBODY)
        for verb in ("PATCH", "DELETE")
        for path in ("apps/$app/", "teams/$team/", "webhooks/1/")
    ),
]

POLICY_FORM = {"based_on": 0, "retry.local": "3"}
PAGES = [
    *reads("/", "/?window=7d", "/metrics", "/apps/", "/audit/", "/policies/", "/policies/global/", role=ANYONE),
    *reads("/queues/", "/schedules/", "/teams/", "/tokens/", "/workers/", "/retries/?cause=$cause", role=ANYONE),
    *reads(*(f"/jobs/?{query}" for query in (*FILTERS, "q=$word", "q=hello")), role=ANYONE),
    *reads(
        *(f"/{page}?{query}" for page in ("failures/", "retries/", "retries.csv") for query in SELECTIONS), role=ANYONE
    ),
    *reads("/jobs/$failed/", "/jobs/$running/", "/jobs/$celery/", "/jobs/$failed/result.json"),
    *reads("/queues/$queue/", "/apps/$app/", "/apps/hello/"),
    *reads("/apps/$app/edit/", "/apps/$app/versions/", "/apps/hello/edit/", "/apps/hello/versions/"),
    *reads(*(f"/policies/{scope}/" for scope in SCOPES), "/policies/app:hello/?cause=$cause"),
    *reads("/apps/$app/submit/", "/apps/hello/submit/?from=$failed", role=SUBMITTER),
    *reads("/queues/new/", "/queues/$queue/edit/", "/schedules/new/", role=OPERATOR),
    *reads("/schedules/$schedule/edit/", "/schedules/$schedule/run/", role=OPERATOR),
    *reads("/account/", "/usage/", "/usage/?queue=$queue", "/usage.csv", role=ANYONE),
    *reads("/suggestions/", "/suggestions/card/", "/suggestions/card/?scope=queue:$queue", role=ANYONE),
    *posts("/suggestions/dismiss/", "/suggestions/restore/", body=TOPIC),
    *reads("/users/", "/users/new/", "/users/$team-lead/edit/", role=NOBODY),
    *posts("/users/$team-lead/act/", role=NOBODY),
    *reads(*(f"/notifications/{page}" for page in ("", "new/", "1/", "1/edit/")), role=NOBODY),
    *posts("/notifications/1/test/", role=NOBODY),
    *reads("/workflows/", "/workflows/?q=$word", role=ANYONE),
    *reads("/workflows/$workflow/runs/", "/workflows/$workflow/edit/", "/runs/$run/"),
    *reads("/workflows/$workflow/start/", "/workflows/ours/start/?like=$run", role=SUBMITTER),
    *reads("/workflows/new/", role=OPERATOR),
    *posts("/workflows/$workflow/start/", role=SUBMITTER, body={"key": "k"}),
    *posts("/runs/$run/retry/", "/runs/$going_run/cancel/"),
    *posts("/workflows/$workflow-spare/delete/", "/workflows/$workflow/delete/"),
    *reads("/apps/new/", "/teams/new/", "/teams/$team/edit/", role=NOBODY),
    *reads("/policies/queue:$queue/try-rule/", "/policies/app:hello/try-rule/"),
    *reads("/policies/global/try-rule/", role=ANYONE),
    *posts("/policies/global/effect/", role=ANYONE, body=POLICY_FORM),
    *posts("/policies/queue:$queue/effect/", role=VIEWER, body=POLICY_FORM),
    *posts("/apps/$app/submit/", role=SUBMITTER, body={"key": "k"}),
    *posts("/failures/$cause/retry/", role=SUBMITTER),
    *reads("/failures/$cause/jobs/", "/failures/$cause/latest/"),
    *reads("/audit/?queue=$queue", "/jobs/?failed_in=$queue", "/jobs/?q=owner:$team-lead", role=ANYONE),
    *posts("/jobs/$running/cancel/", "/jobs/$failed/retry/", "/queues/$queue/pause/", "/queues/$spare/close-breaker/"),
    *posts("/queues/$queue/edit/", "/schedules/$schedule/switch/", "/schedules/$schedule/run/"),
    *posts("/schedules/$schedule/delete/", "/queues/$spare/delete/", "/queues/$queue/delete/"),
    *posts("/apps/$app/archive/", "/apps/$app/unarchive/", "/teams/$team/delete/", role=NOBODY),
    *posts("/notifications/1/delete/", role=NOBODY),
    *posts("/policies/job:$waiting/", body=POLICY_FORM),
    *posts("/policies/queue:$queue/rollback/", body={"revision": 0}),
    *posts("/apps/$app/edit/", "/apps/$app/versions/1/restore/", "/teams/$team/edit/", role=NOBODY),
    *posts("/policies/global/", "/tokens/$token/revoke/", "/workers/$worker/drain/", role=NOBODY),
    *FILTERED_PAGES,
]
PUBLIC_PAGES = {None, "login", "logout", "sign-on", "sign-on-callback"}
