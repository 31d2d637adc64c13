import pytest

from apps.suggestions.queries.examiner import remembered
from tests.support import past


@pytest.fixture(autouse=True)
def _nothing_remembered():
    remembered.clear()
    yield
    remembered.clear()


@pytest.fixture
def ran(api, clock):
    """Gives a queue the workload's policy and its history, and returns the jobs."""

    def run(name, size=300, queue="etl", app="hello", sets_policy=True, **options):
        if queue not in [each["name"] for each in api.all("queues/")]:
            api.queue(queue)
        if app not in [each["name"] for each in api.all("apps/")]:
            api.post("apps/", {"name": app, "command": ["true"]})
        if sets_policy:
            api.set_policy(f"queue:{queue}", dict(past.BY_NAME[name].policy))
        return past.store(queue, app, name, size, **options)

    return run
