"""An app that was changed before there were versions gets them from what is stored."""

from importlib import import_module

from django.apps import apps as registry

from apps.audit.models import Entry
from apps.catalog.models import Definition
from apps.jobs.models import Attempt, Job

migration = import_module("apps.jobs.migrations.0010_number_versions")


def test_definitions_jobs_and_attempts_get_the_numbers_that_they_would_have_had(rig, api, clock):
    def numbers():
        return [
            list(rows.order_by("id"))
            for rows in (
                Definition.objects.values_list("app_name", "number"),
                Definition.objects.exclude(number=None).values_list("digest"),
                Job.objects.values_list("version"),
                Attempt.objects.values_list("version"),
            )
        ]

    clock.move_to(rig.now, tick=True)
    rig.join("w", slots=9)
    for word in ("one", "two", "three"):  # no job uses the first two, so only the audit log says whose they are
        api.post("configuration/", {"apps": [{"name": name, "command": [name, word]} for name in ("hello", "lead")]})
        api.post("jobs/run/", {"command": [word]}), api.patch("apps/lead/", {"archived": word == "one"})
    rig.submit(), rig.submit(driver={"app": "lead"}), api.patch("apps/hello/", {"command": ["last"]})
    expected = numbers()
    for first in Definition.objects.filter(number=1):  # before versions, a registration was logged first
        Entry.objects.filter(action="app.register", target=f"app:{first.app_name}").update(at=first.created_at)
    Definition.objects.update(app_name="", number=None, digest="")
    Job.objects.update(version=None), Attempt.objects.update(version=None)
    migration.number_definitions(registry, None), migration.number_jobs(registry, None)
    assert numbers() == expected
