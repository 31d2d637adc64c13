import ssl
from contextlib import closing

import pytest
from celery import Celery

from apps.scheduler.publisher import Publisher
from controlplane.config import ConfigError
from controlplane.wire import broker
from controlplane.wire.channel import Channel, orders_queue
from controlplane.wire.checks import ACL, check_redis
from controlplane.wire.url import read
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
    with closing(Channel(url)) as channel, closing(Publisher(url, channel)) as publisher:
        publisher.orders_for("w", "i").roll_call = True
        publisher.publish()
        assert channel.unread(orders_queue("w", "i")) == 1


def test_the_local_socket_may_lie_in_a_folder_with_a_space(redis):
    (redis.folder / "Application Support").symlink_to(redis.folder)
    url = f"unix://{redis.folder}/Application%20Support/redis.sock"
    with closing(Channel(url)) as channel, closing(Publisher(url, channel)) as publisher:
        publisher.orders_for("w", "spaced").roll_call = True
        publisher.publish()
    assert redis.client.llen(orders_queue("w", "spaced")) == 1


def test_tls_checks_the_certificate():
    app = Celery(fixups=set(), set_as_current=False)
    broker.configure(app, "rediss://localhost/0")
    assert app.conf.broker_use_ssl["ssl_cert_reqs"] == ssl.CERT_REQUIRED


@pytest.mark.parametrize(
    "url",
    [
        "redis://ada:a%3Bb+c@127.0.0.1:{port}/7/",
        "redis://ada@127.0.0.1:{port}/0?password=a%3Bb%2Bc&db=7",
        "redis://:a;b+c@127.0.0.1:{port}?username=ada&virtual_host=7",
        "unix://ada:a%3Bb+c@{folder}/redis.sock?virtual_host=7&socket_timeout=9&health_check_interval=5",
    ],
)
def test_a_user_and_a_database_in_any_spelling(guarded, url):
    guarded.client.flushall()
    guarded.client.execute_command("ACL", "SETUSER", "ada", "on", ">a;b+c", *ACL.split())
    url = url.format(port=guarded.port, folder=guarded.folder)
    with closing(Channel(url)) as channel, closing(Publisher(url, channel)) as publisher:
        publisher.orders_for("w", "i").roll_call = True
        publisher.publish()
        assert channel.unread(orders_queue("w", "i")) == 1
    assert (check_redis(url), list(guarded.client.info("keyspace"))) == ([], ["db7"])


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("redis://:hush/x@localhost", "%2F"),
        ("redis://:12/hush@localhost", "%2F"),
        ("redis://:12?hush@localhost", "%3F"),
        ("redis://:12#hush@localhost", "%23"),
        ("redis://:hush@localhost/jobs", 'The database "jobs" is not a number'),
        ("redis://:hush@localhost?password=other", "one password before the @ and another"),
        ("redis://:hush@localhost?db=1&db=2", "two values for db"),
        ("redis://:hush@localhost?ssl_ca_certs=/ca.pem", "Begin with rediss://"),
        ("redis://:hush@localhost?ssl=true", "Begin with rediss://"),
        ("redis://:hush@localhost?decode_responses=true", 'cannot use the option "decode_responses"'),
        ("redis://:hush@localhost?socket_timeout=soon", 'socket_timeout cannot be "soon"'),
        ("redis://:hush@localhost?socket_timeout=0.2", "from 1 to"),
        ("redis://:hush@localhost?socket_timeout=inf", "from 1 to"),
        ("redis://:hush@localhost?socket_connect_timeout=-1", "cannot be -1"),
        ("redis://:hush@localhost?protocol=4", "from 2 to 3"),
        ("redis://:hush@localhost?encoding=morse", 'encoding cannot be "morse"'),
        ("rediss://:hush@localhost?ssl_ca_cert=/ca.pem", 'Did you mean "ssl_ca_certs"?'),
        ("rediss://:hush@localhost?ssl_cert_reqs=maybe", "Write required"),
        ("rediss://:hush@localhost?ssl_min_version=new", "Write 1.2 or 1.3"),
        ("rediss://:hush@localhost?ssl_keyfile=/key.pem", "no ssl_certfile"),
        ("unix://:hush@redis.sock", "names no socket"),
    ],
)
def test_a_url_that_cannot_be_honoured_is_refused_without_its_password(url, said):
    with pytest.raises(ConfigError) as refusal:
        read(url)
    assert (said in str(refusal.value), "hush" in str(refusal.value)) == (True, False)
