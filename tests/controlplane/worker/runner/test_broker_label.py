import pytest
from celery import Celery

from controlplane.worker.runner.celery.declaration import broker_label


@pytest.mark.parametrize(
    ("given", "label"),
    [
        ("redis+socket://{}", "redis+socket://{}"),
        ("redis+socket://:secret@{}?virtual_host=0", "redis+socket://{}"),
        ("redis+socket://ada:secret@{}?virtual_host=3&password=secret", "redis+socket://{}?virtual_host=3"),
    ],
)
def test_the_label_of_a_broker_on_a_socket_has_its_database_and_no_credentials(tmp_path, given, label):
    socket = tmp_path / "redis.sock"
    with Celery(broker=given.format(socket), set_as_current=False, fixups=set()) as app:
        assert broker_label(app) == label.format(socket)
