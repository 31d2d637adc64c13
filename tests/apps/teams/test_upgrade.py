"""What the migrations make of data from before there were teams."""

from importlib import import_module

from django.apps import apps

from apps.accounts.models import User
from apps.accounts.services.server import reset_password
from apps.failures.models import Sighting
from tests.support.client import Api
from tests.support.teams import member


def test_a_program_s_token_that_exceeded_its_user_keeps_its_role(api):
    program, person = Api("operator", user="ci"), Api("operator", user="kim")
    reset_password("kim")
    User.objects.exclude(username="admin").update(role="viewer")
    import_module("apps.accounts.migrations.0002_teams").keep_programs_tokens_working(apps, None)
    assert program.queue("new")["name"] == "new"
    person.refused(403, "POST", "queues/", {"name": "other"})


def test_a_stored_cause_gets_a_sample_for_each_queue_with_no_text_of_another(rig, api):
    worker, jobs = rig.join("w"), {}
    for queue in ("ml", "web"):
        api.queue(queue)
        jobs[queue] = rig.submit(queue=queue)
        worker.throw("ValueError", message=f"of {queue}", job=jobs[queue])
    Sighting.objects.all().delete()
    import_module("apps.failures.migrations.0006_fill_job_queues").fill(apps, None)
    seen = {queue: member(api, queue, **{queue: "viewer"}).all("failures/")[0] for queue in jobs}
    assert {queue: cause["sample"]["job"] for queue, cause in seen.items()} == jobs
    assert [cause["exception"]["message"] for cause in seen.values()] == ["", "of web"]
