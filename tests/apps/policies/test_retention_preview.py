from datetime import timedelta

import pytest
from django.utils import timezone

from apps.configuration.services.preview_retention import jobs_expiring
from apps.jobs.models import Job
from apps.policies.queries import PolicyResolver


@pytest.mark.slow
def test_it_counts_the_jobs_of_more_than_a_thousand_pairs_of_queue_and_app(rig):
    worker = rig.join("w")
    rig.submit(), worker.finish()
    Job.objects.update(expires_at=None)
    like = Job.objects.values().get() | {"id": None}
    Job.objects.bulk_create(Job(**like | {"queue": f"q{number}"}) for number in range(1100))
    assert jobs_expiring("global", Job.objects.all(), PolicyResolver(), timezone.now() + timedelta(days=200)) == 1101
