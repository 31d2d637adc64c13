import subprocess
from contextlib import closing

import pytest
from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from controlplane.wire import broker
from controlplane.wire.channel import Channel
from tests.support.servers import Redis, free_port, require


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    require("redis-server", package="redis-server")
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    key, cert = folder / "key.pem", folder / "cert.pem"
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    make += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([require("openssl", package="openssl"), *make.split(), "-keyout", key, "-out", cert], check=True)
    tls = ["--tls-port", str(port), "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no"]
    with Redis("secret", tls):
        yield {
            "trusted": f"rediss://:secret@127.0.0.1:{port}/0?ssl_ca_certs={cert}",
            "unknown issuer": f"rediss://:secret@127.0.0.1:{port}/0",
            "another name": f"rediss://:secret@localhost:{port}/0?ssl_ca_certs={cert}",
        }


def through_the_channel(url):
    with closing(Channel(url)) as channel:
        return channel.unread("empty")


def through_celery(url):
    with Celery(set_as_current=False, fixups=set()) as app:
        broker.configure(app, url)
        with app.connection_for_write() as connection:
            return connection.ensure_connection(max_retries=0).default_channel.client.llen("empty")


@pytest.mark.parametrize("connect", [through_the_channel, through_celery])
def test_the_certificate_and_its_name_are_checked(urls, connect):
    assert connect(urls["trusted"]) == 0
    for case in ("unknown issuer", "another name"):
        with pytest.raises((RedisError, OperationalError), match="CERTIFICATE_VERIFY_FAILED"):
            connect(urls[case])
