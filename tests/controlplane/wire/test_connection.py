from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from kombu.exceptions import OperationalError
from redis import ConnectionError

from apps.scheduler.publisher import Publisher
from controlplane.wire.channel import WAKE, Channel, orders_queue
from controlplane.wire.connection import connect
from tests.support.failover import Failover
from tests.support.waiting import until


@pytest.fixture(params=[False, True], ids=["socket", "tcp"])
def pair(request):
    with Failover(over_tcp=request.param) as made:
        yield made


def test_one_refused_pipeline_moves_every_connection_to_the_new_primary(pair):
    with closing(Channel(pair.url)) as channel, connect(pair.url) as idle:
        channel.wake()
        idle.ping()
        pair.fail_over()
        with pytest.raises(ConnectionError, match="is a replica"):
            channel.wake()
        pair.client.flushall()
        channel.wake()
        idle.rpush("other", 1)
        assert pair.client.exists(WAKE, "other") == 2


def test_a_blocked_read_ends_as_a_lost_connection(pair):
    with closing(Channel(pair.url, timeout=30)) as channel, ThreadPoolExecutor() as threads:
        waiting = threads.submit(channel.pop, "letters", 20)
        until(lambda: pair.client.info("clients")["blocked_clients"])
        pair.fail_over()
        assert isinstance(waiting.exception(), ConnectionError)
        pair.client.rpush("letters", "a")
        assert channel.pop("letters", 1) == b"a"


def test_orders_are_published_to_the_new_primary(pair):
    with closing(Channel(pair.url)) as channel, closing(Publisher(pair.url, channel)) as publisher:

        def publish(worker):
            publisher.orders_for(worker, "i").roll_call = True
            publisher.publish()

        publish("before")
        pair.swap_roles()
        for _ in range(2):  # on the connection that it had, and on a new one
            with pytest.raises(OperationalError, match="is a replica"):
                publish("meanwhile")
        pair.move_address()
        publish("after")
        assert pair.client.llen(orders_queue("after", "i")) == 1
