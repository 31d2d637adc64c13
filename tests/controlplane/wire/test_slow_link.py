import signal
from contextlib import closing

import pytest
from redis import TimeoutError

from apps.scheduler.publisher import Publisher
from controlplane.wire.channel import Channel, orders_queue
from controlplane.wire.connection import connect
from tests.support.failover import Relay
from tests.support.servers import Redis, free_port

pytestmark = pytest.mark.slow

MEGABIT = 125_000


@pytest.fixture
def server():
    with Redis() as made:
        yield made


def url_through(server, request, rate, timeout):
    port = free_port()
    request.addfinalizer(Relay(port, server.socket, rate).close)
    return f"redis://127.0.0.1:{port}?socket_timeout={timeout}"


@pytest.mark.parametrize(("rate", "size", "timeout"), [(MEGABIT, 600_000, 3), (20 * MEGABIT, 8_000_000, 1)])
def test_a_command_may_take_longer_to_send_than_the_timeout(server, request, rate, size, timeout):
    value = bytes(range(250)) * (size // 250)
    with connect(url_through(server, request, rate, timeout)) as client:
        assert client.pipeline(transaction=False).ping().rpush("large", value).execute() == [True, 1]
    assert server.client.lpop("large") == value


def test_so_may_an_order(server, request):
    url = url_through(server, request, 20 * MEGABIT, timeout=1)
    with closing(Channel(url)) as channel, closing(Publisher(url, channel)) as publisher:
        publisher.orders_for("w", "i").refusal = "x" * 5_000_000
        publisher.publish()
    assert len(server.client.lpop(orders_queue("w", "i"))) > 5_000_000


@pytest.mark.parametrize("size", [1, 50_000, 20_000_000])
def test_a_link_on_which_nothing_moves_still_times_out(server, request, size):
    with connect(url_through(server, request, None, timeout=1)) as client:
        client.ping()
        server.process.send_signal(signal.SIGSTOP)
        with pytest.raises(TimeoutError):
            client.rpush("large", bytes(size))


def test_the_longer_wait_is_only_for_the_large_command(server):
    with connect(server.url, timeout=0.5) as client:
        client.rpush("large", bytes(1_000_000))
        with pytest.raises(TimeoutError):
            client.blpop(["empty"], 4)
