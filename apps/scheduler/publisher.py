"""Sends orders to workers through Celery."""

from celery import Celery

from controlplane.wire import broker, messages
from controlplane.wire.channel import Channel, orders_queue
from controlplane.wire.messages import Orders

# Whatever a worker has not taken by then is repeated anyway, and the queue of a dead one goes away.
_QUEUE_LIFETIME = 600


class Publisher:
    """Collects each worker's orders during a pass, and publishes them after the pass has committed them."""

    def __init__(self, redis_url: str, channel: Channel) -> None:
        self._celery = Celery("mulligan-scheduler", fixups=set(), set_as_current=False)
        broker.configure(self._celery, redis_url)
        self._celery.conf.broker_transport_options["max_retries"] = 0  # the next pass connects again
        self._channel = channel
        self._orders: dict[str, Orders] = {}
        self._retired: set[str] = set()

    def orders_for(self, worker: str, incarnation: str) -> Orders:
        """The next message to this worker, for the caller to add to."""
        return self._orders.setdefault(orders_queue(worker, incarnation), Orders(messages.VERSION, incarnation))

    def retire(self, worker: str, incarnation: str) -> None:
        """Delete this incarnation's queue at the next `publish`."""
        self._retired.add(orders_queue(worker, incarnation))

    def publish(self) -> None:
        """One Celery task for each worker. What is not published is dropped: heartbeats bring it back."""
        orders, self._orders = self._orders, {}
        retired, self._retired = self._retired, set()
        if queues := [queue for queue in orders if queue not in retired]:
            with self._celery.producer_or_acquire() as producer:
                for queue in queues:
                    self._celery.send_task(
                        broker.DELIVER,
                        [messages.encode_orders(orders[queue])],
                        argsrepr="(orders)",
                        queue=broker.queue(queue),
                        exchange="",
                        routing_key=queue,
                        declare=[],
                        producer=producer,
                        ignore_result=True,
                    )
            self._channel.expire_queues(queues, _QUEUE_LIFETIME)
        self._channel.delete_queues(retired)

    def close(self) -> None:
        self._celery.close()
