"""The collectives' protocol on real Redis, with messages lost at the worst moments."""

import random
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from controlplane.core.collectives.operations import Operation
from controlplane.wire.channel import Channel
from controlplane.wire.messages import Answer, Membership
from controlplane.wire.peers import GroupChannel, RankOutput
from controlplane.worker.collectives.member import Member
from mulligan import vectors

SUM = Operation("allreduce", "sum", "int64", 1)


class LossyChannel(GroupChannel):
    def __init__(self, channel, rendezvous, copies):
        super().__init__(channel, rendezvous)
        self.copies = copies

    def to_hub(self, message):
        for _ in range(self.copies(message)):
            super().to_hub(message)

    def to_ranks(self, messages):
        super().to_ranks([letter for letter in messages for _ in range(self.copies(letter[1]))])


@pytest.fixture
def group(redis):
    channel, made = Channel(redis.url), []

    def make(size, copies=lambda message: 1):
        rendezvous = uuid.uuid4().hex
        post = LossyChannel(channel, rendezvous, copies)
        made.extend(Member(post, Membership(rendezvous, rank, size), Answer) for rank in range(size))
        return made

    yield make
    for member in made:
        member.leave()


def add(member, value, is_there=lambda: True):
    output = member.wait(member.begin(SUM, vectors.pack([value], "int64")), 30, is_there)
    return vectors.unpack(output.data, "int64")[0]


@pytest.mark.slow
def test_lost_and_repeated_messages_change_no_result(group):
    draws = random.Random(5)
    members = group(3, lambda message: draws.choices([0, 1, 2], [1, 20, 4])[0])
    with ThreadPoolExecutor(3) as pool:
        sums = pool.map(lambda member: [add(member, n + member.group.rank) for n in range(40)], members)
    assert list(sums) == [[3 * n + 3 for n in range(40)]] * 3


def test_rank_0_does_not_leave_until_a_slower_rank_has_the_last_output(group):
    sent = []

    def only_to_rank_0(message):
        sent.append(isinstance(message, RankOutput))
        return not (sent[-1] and sum(sent) in (2, 3))

    first, second = group(2, only_to_rank_0)
    with ThreadPoolExecutor() as pool:
        slower = pool.submit(add, second, 2)
        assert add(first, 1) == 3
        first.wait_for_hub(threading.Event())
        first.leave()
        assert slower.result() == 3


def test_a_caller_that_was_interrupted_can_still_get_the_output(group):
    [member] = group(1)
    add(member, 7, is_there=lambda: False)
    assert (member.progress.operations, add(member, 7), member.progress.operations, member.pending) == (1, 7, 1, None)
