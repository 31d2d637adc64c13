"""Which jobs use an earlier version of their app."""

from typing import NamedTuple

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from apps.accounts.permissions import Access
from apps.catalog.models import App, Definition
from apps.catalog.permissions import apps_within
from apps.jobs.models import WAITING, Job, JobKind, State
from controlplane.core.commands.app_changes import Change, differences


class Newer(NamedTuple):
    used: Definition
    latest: Definition
    changes: list[Change]


def outdated(jobs: QuerySet[Job]) -> QuerySet[Job]:
    """Those that the latest version would run differently. A new description, queue or rate limit does not count."""
    return jobs.filter(is_outdated())


def is_outdated() -> Q:
    own = Q(version__isnull=False) & ~Q(definition__digest=F("app__definition__digest"))
    driver_runs = Q(driver_definition__isnull=False) & (Q(kind=JobKind.GROUP) | ~Q(driver_state=State.SUCCEEDED))
    drivers_app = App.objects.filter(name=OuterRef("driver_definition__app_name"))
    has_changed = Exists(drivers_app.exclude(definition__digest=OuterRef("driver_definition__digest")))
    return own | (driver_runs & Q(has_changed))


def count_waiting_outdated(app: App, access: Access, most: int) -> int:
    return outdated(Job.objects.filter(access.rows(), app=app, state__in=WAITING))[:most].count()


def newer_versions(job: Job, access: Access) -> list[Newer]:
    """Of its app and of its driver's, where they would run it differently."""
    used = [each for each in (job.definition, job.driver_definition if job.will_run_driver else None) if each]
    apps = apps_within(access).select_related("definition").in_bulk([each.app_name for each in used if each.number])
    pairs = dict.fromkeys(
        (each, apps[each.app_name].definition) for each in used if each.number and each.app_name in apps
    )
    return [Newer(old, new, differences(old.fields, new.fields)) for old, new in pairs if old.digest != new.digest]
