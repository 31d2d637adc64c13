import pytest
from django.db import transaction

from controlplane.cli.documents import Document, write
from tests.support.client import Api

FILE = """
queues:
  - {name: etl.nightly, weight: 0.5, rate_limit: 10/s, state: paused}
  - {name: etl, max_running: 3}
apps:
  - name: load
    command: [load, "{{code}}", "{{country}}", 1.10, true, "{{sizes}}"]
    queue: etl
    env: {ZIP: 01234, DEBUG: no, TEXT: "caf\u00e9\\n\\N"}
    requires: {memory: 2GiB, cpus: 0.5}
    parameters:
      code: {default: 007}
      country: {default: no}
      loud: {type: boolean, default: no}
      sizes: {type: list, default: [1, 0.5, "2"]}
  - {name: old, command: ["true"], archived: true}
policies:
  global: {values: {retry.local: 1, backoff.max: null}, locked: [retry.local]}
  queue:etl:
    values:
      retry.local: 5
      backoff.base: 1.5s
      retry.rules: [{exit_codes: [75], action: retry_free, delay: 30s}]
schedules:
  - {name: nightly, cron: 0 2 * * *, job: {app: load, params: {loud: yes, code: 010}, policy: {retry.lost: 0}}}
"""


def apply(api, text, query=""):
    return api.post(f"configuration/{query}", Document(text).content)


@pytest.mark.parametrize("as_json", [False, True])
def test_an_export_applied_to_an_empty_database_exports_the_same(db, as_json):
    api = Api()
    with transaction.atomic():
        apply(api, FILE)
        exported = write(api.get("configuration/"), as_json)
        audited = len(api.all("audit/"))
        assert (apply(api, FILE)["changes"], apply(api, exported)["changes"]) == ([], [])
        assert len(api.all("audit/")) == audited
        transaction.set_rollback(True)
    assert api.all("apps/") == []
    apply(api, exported)
    assert write(api.get("configuration/"), as_json) == exported


def test_text_stays_text(api):
    apply(api, FILE)
    app = api.get("apps/load/")
    assert [app["parameters"][name]["default"] for name in ("code", "country", "loud")] == ["007", "no", False]
    assert (app["command"][3:5], app["env"]["ZIP"], app["env"]["DEBUG"]) == (["1.10", "true"], "01234", "no")
    assert api.get("schedules/nightly/")["job"]["params"] == {"loud": True, "code": "010"}


def test_a_dry_run_or_a_fault_changes_nothing(api):
    before = api.get("configuration/")
    assert len(apply(api, FILE, "?dry_run=true")["changes"]) == 7
    document = Document(FILE.replace("weight: 0.5", "weight: 0").replace("app: load", "app: lode"))
    faults = api.faults("POST", "configuration/", document.content)
    assert [document.locate(field)[0] for field in faults] == [3, 25]
    assert api.get("configuration/") == before


def test_a_listed_entry_is_set_whole_but_a_pause_stays_and_a_lock_can_be_lifted(api):
    apply(api, FILE)
    apply(api, "queues: [{name: etl.nightly}]\npolicies: {global: , 'queue:etl': {values: {retry.local: 2}}}")
    exported = api.get("configuration/")
    assert exported["queues"][-1] == {"name": "etl.nightly", "state": "paused"}
    assert (exported["policies"], len(exported["apps"])) == ({"queue:etl": {"values": {"retry.local": 2}}}, 3)


def test_it_warns_of_jobs_that_would_fail(rig, api):
    worker = rig.join("w")
    api.set_policy("global", {"retry.local": 1, "backoff.base": "1h"})
    rig.submit(), worker.fail()
    assert "fails 1 job" in apply(api, "policies: {global: }", "?dry_run=true")["warnings"][0]


def test_an_operator_cannot_register_apps_this_way(api):
    Api("operator").refused(403, "POST", "configuration/", Document(FILE).content)
    assert [queue["name"] for queue in api.all("queues/")] == ["default"]
