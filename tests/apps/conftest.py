from datetime import UTC, datetime

import pytest
import time_machine

from apps.accounts.models import User
from tests.support.client import Api
from tests.support.rig import Rig


@pytest.fixture
def api(db):
    """An admin's, with an app named hello."""
    made = Api()
    made.post("apps/", {"name": "hello", "command": ["echo", "hello"]})
    return made


@pytest.fixture
def clock():
    with time_machine.travel(datetime(2030, 1, 1, tzinfo=UTC), tick=False) as traveller:
        yield traveller


@pytest.fixture
def rig(redis, clock, api):
    redis.client.flushall()
    made = Rig(redis, api, clock)
    yield made
    made.close()


@pytest.fixture
def sign_in(client, api):
    def as_role(role):
        client.force_login(User.objects.get_or_create(username=f"{role}-person", role=role)[0])
        return client

    return as_role
