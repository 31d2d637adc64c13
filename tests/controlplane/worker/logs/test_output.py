import re

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from controlplane.wire import log_order
from controlplane.worker.logs.output import MOST_MARKS, OutputBuffer, StreamMasker

pieces = st.text("abc", max_size=6).map(str.encode)


@given(st.lists(pieces, max_size=3), st.lists(pieces))
def test_masking_does_not_depend_on_how_reads_are_split(secrets, reads):
    output = OutputBuffer(None, secrets)
    longest_first = sorted(filter(None, secrets), key=len, reverse=True)
    whole = b"".join(reads)
    expected = re.sub(b"|".join(longest_first), b"***", whole) if longest_first else whole
    for read in reads:
        output.write(read)
    output.close()
    assert b"".join(piece.data for piece in output.take()) == expected


def test_output_that_cannot_be_a_secret_is_not_held_back():
    assert StreamMasker([b"hunter2"]).feed(b"progress 10%") == b"progress 10%"


@given(st.integers(0, 20), st.lists(st.tuples(st.text("ab\n", max_size=15).map(str.encode), st.booleans())))
def test_the_head_and_the_tail_arrive_once_each_at_their_offsets(limit, writes):
    output, whole, chunks = OutputBuffer(limit), b"", []
    for data, then_take in writes:
        output.write(data)
        whole += data
        chunks += output.take(only_whole=not then_take)
    chunks += output.take()
    assert all(piece.line == whole.count(b"\n", 0, piece.offset) for piece in chunks)
    chunks = [piece[:2] for piece in chunks]
    offsets = [offset + n for offset, data in chunks for n in range(len(data))]
    wanted = {n for n in range(len(whole)) if n < limit // 2 or n >= len(whole) - (limit - limit // 2)}
    assert all(whole[offset : offset + len(data)] == data for offset, data in chunks)
    assert len(offsets) == len(set(offsets))
    assert wanted <= set(offsets)


def test_what_waits_to_be_sent_stays_within_the_limit():
    output = OutputBuffer(1000)
    for _ in range(1000):
        output.write(b"x" * 1000)
    assert (output.size, sum(len(piece.data) for piece in output.take())) == (10**6, 1000)


@given(st.none() | st.integers(0, 20), st.lists(st.tuples(pieces, st.integers(0, 2), st.booleans())))
def test_each_byte_that_is_kept_says_how_far_the_other_stream_had_come(limit, writes):
    output, other, expected, taken = OutputBuffer(limit), 0, [], []
    for data, grown, then_take in writes:
        output.write(data, other := other + grown)
        expected += [other] * len(data)
        taken += output.take(only_whole=not then_take)
    for piece in taken + output.take():
        marks = log_order.unpack(piece.offset, piece.order)
        for offset in range(piece.offset, piece.offset + len(piece.data)):
            assert max(mark for mark in marks if mark[0] <= offset)[1] == expected[offset]


def test_a_change_of_stream_on_every_line_costs_a_few_bytes_and_does_not_pile_up():
    output, taken = OutputBuffer(None), []
    for line in range(10 * MOST_MARKS):
        output.write(b"a line\n", other_size=7 * line)
        taken += output.take(only_whole=True)
    assert sum(len(piece.data) for piece in taken) > 7 * 9 * MOST_MARKS
    assert max(len(msgspec.msgpack.encode(piece.order)) for piece in taken) < 3 * MOST_MARKS
