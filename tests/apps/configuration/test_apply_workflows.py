"""Workflows in a file, read as `mulligan apply` reads it."""

import json

import pytest
import yaml

from controlplane.cli.documents import Document, write
from controlplane.cli.yaml_values import typed_configuration

APPS = """\
apps:
  - {name: extract, command: [x], parameters: {day: {}}}
  - {name: clean, command: [x], parameters: {file: {}, dry: {type: boolean, default: no}}}
  - {name: load, command: [x], parameters: {counts: {type: object}, rate: {type: number, default: 1}}}
  - {name: page, function: "pager:page"}
"""
NIGHTLY = """\
workflows:
  - name: nightly
    parameters: {day: {type: string}}
    steps:
      - {name: extract, app: extract, params: {day: "{{params.day}}"}}
      - {name: clean, app: clean, each: "{{steps.extract.result.files}}", params: {file: "{{item}}"}}
      - {name: load, app: load, params: {counts: "{{steps.clean.results}}"}, policy: {retry.reput: 2}}
      - {name: alert, app: page, after: [{step: load, on: failure}]}
"""
SCHEDULE = """\
schedules:
  - {name: s, cron: "@daily", workflow: {name: nightly, params: {day: "{{scheduled_date}}"}}}
"""


def read(api, text):
    def stored(section):
        return lambda name: next((each for each in api.all(section) if each["name"] == name), None)

    return typed_configuration(Document(text).content, stored("apps/"), stored("workflows/"))


def apply(api, text, query=""):
    return api.post(f"configuration/{query}", read(api, text))


def test_one_file_makes_apps_a_workflow_and_its_schedule_in_any_order(api):
    text = SCHEDULE + NIGHTLY + APPS
    planned = apply(api, text, "?dry_run=true")["changes"]
    assert api.all("workflows/") == []
    assert apply(api, text)["changes"] == planned
    assert [change["section"] for change in planned[-2:]] == ["workflows", "schedules"]
    assert api.get("workflows/nightly/")["steps"][3]["after"] == [{"step": "load", "on": "failure"}]
    assert apply(api, text)["changes"] == apply(api, write(api.get("configuration/")))["changes"] == []


def test_a_program_may_load_the_file_with_pyyaml(api):
    api.post("configuration/", json.loads(json.dumps(yaml.safe_load(APPS + NIGHTLY))))
    run = api.post("workflows/nightly/runs/", {"params": {"day": "x"}})
    assert run["steps"][3]["after"] == [{"step": "load", "on": "failure"}]


@pytest.mark.parametrize("are_listed", [True, False])
def test_values_are_typed_by_the_parameter_that_takes_them(api, are_listed):
    apply(api, APPS)
    text = """\
workflows:
  - name: w
    parameters: {any: {type: object, default: 0.5}, text: {default: 1.10}}
    steps:
      - {name: a, app: clean, each: [1.10, 007, no, 2030-01-31, 1.5, true], params: {file: "{{item}}", dry: no}}
      - {name: b, app: page, params: {v: 1.10, id: 007, c: no, day: 2030-01-31, n: 1.5, ok: true, t: "1.5"}}
      - {name: c, app: load, each: [{n: 1.5, on: true}], params: {counts: "{{item.on}}", rate: "{{item.n}}"}}
      - {name: d, app: extract, params: {day: 1.5}, tags: [1.5, true], requires: {cpus: 0.5, labels: {ssd: true}}}
schedules:
  - {name: s, cron: "@daily", workflow: {name: w, params: {any: true, text: 1.50}}}
"""
    apply(api, APPS * are_listed + text)
    a, b, c, d = (workflow := api.get("workflows/w/"))["steps"]
    assert [each["default"] for each in workflow["parameters"].values()] == [0.5, "1.10"]
    assert a["each"] == ["1.10", "007", "no", "2030-01-31", "1.5", "true"]
    assert b["params"] == {"v": "1.10", "id": "007", "c": "no", "day": "2030-01-31", "n": 1.5, "ok": True, "t": "1.5"}
    assert c["each"] == [{"n": 1.5, "on": True}]
    assert (d["params"], d["tags"], d["requires"]["labels"]) == ({"day": "1.5"}, ["1.5", "true"], {"ssd": "true"})
    assert api.get("schedules/s/")["workflow"]["params"] == {"any": True, "text": "1.50"}
    assert apply(api, write(api.get("configuration/")))["changes"] == []


def test_what_was_made_over_rest_reads_back_from_its_export(api):
    apply(api, APPS)
    steps = [
        {"name": "a", "app": "clean", "params": {"file": "1.5", "dry": True}, "requires": {"cpus": 0.5}},
        {"name": "b", "app": "load", "params": {"counts": [1.0, None], "rate": 1e-7}, "policy": {"backoff.base": 1.5}},
        {"name": "c", "app": "page", "each": [1.0, "2.5", False], "params": {"n": "{{item}}"}},
    ]
    api.post("workflows/", {"name": "w", "description": "true", "steps": steps})
    api.post("schedules/", {"name": "s", "cron": "@daily", "workflow": "w"})
    exported = api.get("configuration/")
    assert exported["schedules"] == [{"name": "s", "cron": "0 0 * * *", "workflow": "w"}]
    assert apply(api, write(exported))["changes"] == []


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("app: page", "app: pager", 8, 'Did you mean "page"?'),
        ("step: load", "step: lode", 8, 'Did you mean "load"?'),
        ("params.day", "params.date", 5, "has no parameter"),
        ("{file:", "{fiel:", 6, "no such parameter"),
        ("app: extract,", "app: extract, after: [load],", 5, "wait for each other"),
    ],
)
def test_a_fault_has_its_line_and_nothing_is_stored(api, old, new, line, said):
    text = NIGHTLY.replace(old, new) + APPS
    faults = api.faults("POST", "configuration/", read(api, text))
    assert [Document(text).locate(field)[0] for field, fault in faults.items() if said in fault] == [line]
    assert len(api.all("apps/")) == 1


def test_a_schedule_that_is_not_listed_gets_a_warning_when_its_params_no_longer_fit(api):
    apply(api, APPS + NIGHTLY + SCHEDULE)
    [warning] = apply(api, NIGHTLY.replace("{day: {type", "{region: {}, day: {type"))["warnings"]
    assert warning.startswith("schedule:s: workflow.params.region:")
