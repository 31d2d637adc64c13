import os

import pytest
from django.conf import settings as django_settings
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support import servers  # noqa: E402
from tests.support.cluster import Cluster, Seed  # noqa: E402
from tests.support.rabbitmq import RabbitMQ  # noqa: E402

ON_POSTGRESQL = os.environ.get("TEST_DATABASE") == "postgresql"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres():
    with servers.Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    if ON_POSTGRESQL:
        django_settings.DATABASES["default"]["PORT"] = request.getfixturevalue("postgres").port


@pytest.fixture(scope="session")
def redis():
    with servers.Redis() as server:
        yield server


@pytest.fixture(scope="session")
def seed(request):
    with Seed(request.getfixturevalue("postgres") if ON_POSTGRESQL else None) as made:
        yield made


@pytest.fixture(scope="session")
def standing_cluster(seed):
    with Cluster(seed) as made:
        small = ["--memory", "100MiB"]
        made.start_workers(
            a=["--queues", "default,a", *small], b=["--queues", "default,b"], c=["--queues", "default", *small]
        )
        # Its tests make one app fail on chosen workers, which must not reach the tests after them.
        made.api.patch("policies/global/", {"values": {"quarantine.enabled": False}})
        made.api.post("queues/", {"name": "a"})
        made.api.post("queues/", {"name": "b"})
        yield made


@pytest.fixture
def cluster(standing_cluster):
    """Real web, scheduler and Redis, with workers a, b and c. Tests share it, so they leave its settings alone."""
    standing_cluster.vacate()
    with standing_cluster.watched():
        yield standing_cluster


@pytest.fixture(scope="session")
def celery_broker():
    """None stands for a Redis of the project's own."""
    if os.environ.get("TEST_BROKER") != "rabbitmq":
        yield None
        return
    with RabbitMQ() as made:
        yield made.url
