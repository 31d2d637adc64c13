from contextlib import closing

import pytest
from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from controlplane.wire import broker
from controlplane.wire.channel import Channel
from controlplane.wire.checks import check_redis
from tests.support.tls import TlsRedis

pytestmark = pytest.mark.slow

TRUSTED = "ssl_ca_certs={folder}/cert.pem"
LOCKED = "ssl_keyfile={folder}/locked.pem"


@pytest.fixture(scope="module")
def tls():
    with TlsRedis() as server:
        yield server.tls_url


def through_the_channel(url):
    with closing(Channel(url)) as channel:
        return channel.unread("empty")


def through_celery(url):
    with Celery(set_as_current=False, fixups=set()) as app:
        broker.configure(app, url)
        with app.connection_for_write() as connection:
            return connection.ensure_connection(max_retries=0).default_channel.client.llen("empty")


@pytest.mark.parametrize("connect", [through_the_channel, through_celery])
@pytest.mark.parametrize("asked", ["", "ssl_cert_reqs=none", "ssl_cert_reqs=CERT_NONE", "ssl_check_hostname=false"])
def test_the_certificate_and_its_name_are_always_checked(tls, connect, asked):
    assert connect(tls(f"{TRUSTED}&{asked}")) == 0
    for url in (tls(asked), tls(f"{TRUSTED}&{asked}", host="localhost")):
        with pytest.raises((RedisError, OperationalError), match="CERTIFICATE_VERIFY_FAILED"):
            connect(url)


@pytest.mark.parametrize("connect", [through_the_channel, through_celery])
def test_each_option_reaches_both_libraries(tls, connect):
    for query in ("ssl_ca_path={folder}", "ssl_ca_data={pem}&ssl_cert_reqs=CERT_REQUIRED&ssl_min_version=1.3"):
        assert connect(tls(query)) == 0
    assert connect(tls(TRUSTED, key=f"{LOCKED}&ssl_password=sesame")) == 0
    with pytest.raises((RedisError, OperationalError), match="No cipher"):
        connect(tls(f"{TRUSTED}&ssl_ciphers=none-such"))


def test_what_cannot_be_honoured_is_said(tls):
    assert check_redis(tls("ssl_ca_path={folder}")) == []
    for url, level, is_fatal, said in [
        (tls(f"{TRUSTED}&ssl_cert_reqs=none"), "warning", False, "has ssl_cert_reqs=none, but"),
        (tls("ssl_cert_reqs=none"), "error", True, "cannot turn the check"),
        (tls(), "error", False, "add ssl_ca_certs="),
        (tls("ssl_ca_certs={folder}/missing.pem"), "error", True, "missing.pem: No such file"),
        (tls(TRUSTED, key=LOCKED), "error", True, "ssl_password"),
    ]:
        [finding] = check_redis(url)
        assert (finding.level, finding.is_fatal, said in finding.message) == (level, is_fatal, True)
