import ssl
from contextlib import closing

import pytest
from celery import Celery

from apps.scheduler.mail import Mail
from controlplane.wire import broker
from controlplane.wire.channel import Channel, orders_queue
from tests.support.servers import Redis


@pytest.fixture(scope="module")
def guarded():
    with Redis(password="p@ss/word") as server:
        (server.folder / "a folder").symlink_to(server.folder)
        yield server


@pytest.mark.parametrize(
    "url",
    [
        "redis://{login}127.0.0.1:{port}",
        "redis://{login}127.0.0.1:{port}/3",
        "redis://{login}127.0.0.1:{port}?db=4",
        "unix://{login}{folder}/redis.sock?db=5",
        "unix://{folder}/redis.sock?password=p%40ss%2Fword",
        "unix://{login}{folder}/a%20folder/redis.sock",
        "redis://127.0.0.1:{port}/2?password=p%40ss%2Fword",
        "redis+socket://{login}{folder}/redis.sock?virtual_host=6",
    ],
)
def test_celery_and_the_channel_reach_the_same_database(guarded, monkeypatch, url):
    monkeypatch.setenv("CELERY_BROKER_URL", "memory://")
    guarded.client.flushall()
    url = url.format(login=":p%40ss%2Fword@", port=guarded.port, folder=guarded.folder)
    with closing(Channel(url)) as channel, closing(Mail(url, channel)) as mail:
        mail.to("w", "i").roll_call = True
        mail.publish()
        assert channel.unread(orders_queue("w", "i")) == 1


def test_the_local_socket_may_lie_in_a_folder_with_a_space(redis):
    (redis.folder / "Application Support").symlink_to(redis.folder)
    url = f"unix://{redis.folder}/Application%20Support/redis.sock"
    with closing(Channel(url)) as channel, closing(Mail(url, channel)) as mail:
        mail.to("w", "spaced").roll_call = True
        mail.publish()
    assert redis.client.llen(orders_queue("w", "spaced")) == 1


def test_tls_checks_the_certificate():
    app = Celery(fixups=set(), set_as_current=False)
    broker.configure(app, "rediss://localhost/0")
    assert app.conf.broker_use_ssl["ssl_cert_reqs"] == ssl.CERT_REQUIRED
