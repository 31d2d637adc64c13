"""Dramatiq with results in Redis. As a script it queues calls."""

import os
import sys

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

from bench.peers import functions

broker = RedisBroker(url=os.environ["BENCH_REDIS"])
broker.add_middleware(Results(backend=RedisBackend(url=os.environ["BENCH_REDIS"])))
dramatiq.set_broker(broker)
call = dramatiq.actor(functions.call, store_results=True)

if __name__ == "__main__":
    for _ in range(int(sys.argv[1])):
        call.send(float(sys.argv[2]))
