import re

from hypothesis import given
from hypothesis import strategies as st

from controlplane.worker.logs.output import OutputBuffer, StreamMasker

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
    assert b"".join(data for _, data in output.take()) == expected


def test_output_that_cannot_be_a_secret_is_not_held_back():
    assert StreamMasker([b"hunter2"]).feed(b"progress 10%") == b"progress 10%"


@given(st.integers(0, 20), st.lists(st.tuples(st.binary(max_size=15), st.booleans())))
def test_the_head_and_the_tail_arrive_once_each_at_their_offsets(limit, writes):
    output, whole, chunks = OutputBuffer(limit), b"", []
    for data, then_take in writes:
        output.write(data)
        whole += data
        chunks += output.take(only_whole=not then_take)
    chunks += output.take()
    offsets = [offset + n for offset, data in chunks for n in range(len(data))]
    wanted = {n for n in range(len(whole)) if n < limit // 2 or n >= len(whole) - (limit - limit // 2)}
    assert all(whole[offset : offset + len(data)] == data for offset, data in chunks)
    assert len(offsets) == len(set(offsets))
    assert wanted <= set(offsets)


def test_what_waits_to_be_sent_stays_within_the_limit():
    output = OutputBuffer(1000)
    for _ in range(1000):
        output.write(b"x" * 1000)
    assert (output.size, sum(len(data) for _, data in output.take())) == (10**6, 1000)
