import random
import shutil

import pytest

from controlplane.wire.channel import SMALL_CHUNK
from controlplane.wire.log_limit import gap
from controlplane.wire.messages import AssignmentId, Chunk
from controlplane.worker.logs import log_queue
from controlplane.worker.logs.log_queue import WINDOW, LogQueue
from controlplane.worker.logs.output import CHUNK_BYTES, OutputBuffer

LOUD, QUIET = AssignmentId("one", 1), AssignmentId("one", 2)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def logs(folder):
    return LogQueue(folder)


def flood(logs, chunks, ticket=LOUD, limit=None, start=0):
    for end in range(start + 1, start + chunks + 1):
        logs.add(Chunk(ticket, "stdout", (end - 1) * CHUNK_BYTES, b"x" * CHUNK_BYTES), gap(limit, end * CHUNK_BYTES))


def send(logs, now=0, heard_at=0, most=CHUNK_BYTES):
    """All that the queue lets go."""
    sent = {}
    while taken := logs.take(most, now, heard_at):
        logs.note_sent(taken, now)
        sent |= taken
    return sent


def positions(sent):
    return [chunk.offset // CHUNK_BYTES for chunk in sent.values()]


def test_no_more_than_the_window_is_unconfirmed(logs):
    flood(logs, 40)
    first = send(logs)
    assert sum(len(chunk.data) for chunk in first.values()) == WINDOW
    logs.confirm(list(first)[:2])
    assert positions(send(logs)) == [16, 17]


def test_a_chunk_is_repeated_only_to_a_scheduler_that_has_spoken_since(logs):
    flood(logs, 1)
    first = send(logs)
    assert send(logs, now=600, heard_at=1) == {}
    assert send(logs, now=600, heard_at=599) == first
    logs.repeat()
    assert send(logs, now=600, heard_at=599) == first


def test_streams_take_turns_and_a_few_lines_go_first_even_while_redis_is_crowded(logs):
    flood(logs, 2), flood(logs, 2, AssignmentId("one", 3))
    logs.add(Chunk(QUIET, "stderr", 0, b"hello"))
    assert [chunk.data for chunk in send(logs, most=SMALL_CHUNK).values()] == [b"hello"]
    assert [chunk.ticket.number for chunk in send(logs).values()] == [1, 3, 1, 3]


def test_the_end_of_a_finished_stream_goes_first(logs):
    flood(logs, 3)
    logs.add(Chunk(LOUD, "stdout", 3 * CHUNK_BYTES, b"last words"))
    logs.close(LOUD)
    assert positions(send(logs)) == [2, 3, 0, 1]


def test_a_flood_keeps_only_its_head_and_tail_on_disk_and_its_tail_is_sampled(logs, folder):
    flood(logs, 100, limit=6 * CHUNK_BYTES)
    assert (len(list(folder.iterdir())), logs.backlog) == (6, 6 * CHUNK_BYTES)
    assert positions(send(logs)) == [0, 1, 2, 97]
    assert positions(send(logs, now=1)) == [98, 99]


def test_past_its_bound_a_stream_waits_and_others_do_not(logs, monkeypatch):
    monkeypatch.setattr(log_queue, "MOST_FOR_A_STREAM", 3 * CHUNK_BYTES)
    flood(logs, 3), flood(logs, 1, QUIET)
    assert (logs.is_full(LOUD, "stdout"), logs.is_full(QUIET, "stdout")) == (True, False)
    logs.confirm(send(logs))
    assert not logs.is_full(LOUD, "stdout")


def test_what_the_disk_refuses_waits_in_bounded_memory(logs, folder, monkeypatch):
    monkeypatch.setattr(log_queue, "MOST_IN_MEMORY", 2 * CHUNK_BYTES)
    folder.rmdir(), folder.touch()
    flood(logs, 2)
    assert (logs.is_full(LOUD, "stdout"), logs.is_full(QUIET, "stdout")) == (True, False)
    logs.confirm(sent := send(logs))
    assert [len(chunk.data) for chunk in sent.values()] == [CHUNK_BYTES] * 2
    flood(logs, 1, start=2)
    assert not logs.is_full(LOUD, "stdout")


def test_a_deleted_folder_loses_only_what_was_in_it(logs, folder):
    flood(logs, 1)
    shutil.rmtree(folder)
    flood(logs, 2, start=1)
    logs.take(CHUNK_BYTES, now=0, heard_at=0)
    logs.confirm(sent := send(logs))
    assert (positions(sent), logs.backlog, folder.is_dir()) == ([1, 2], 0, True)


@pytest.mark.parametrize("seed", range(20))
def test_the_head_and_tail_arrive_through_losses_and_restarts_and_nothing_is_left(folder, seed):
    dice = random.Random(seed)
    limit = dice.choice([None, 1000, 3 * CHUNK_BYTES, 7 * CHUNK_BYTES + 1])
    logs, output, whole, stored = LogQueue(folder), OutputBuffer(limit), b"", {}

    def ship(only_whole):
        for piece in output.take(only_whole):
            logs.add(Chunk(LOUD, "stdout", *piece), gap(limit, output.size))

    def deliver(now, chance):
        arrived = {serial: chunk for serial, chunk in send(logs, now, now).items() if dice.random() < chance}
        stored.update((chunk.offset, chunk.data) for chunk in arrived.values())
        logs.confirm(arrived)

    for now in range(40):
        output.write(data := dice.randbytes(dice.choice([10, 65536])))
        whole += data
        ship(only_whole=dice.random() < 0.7)
        deliver(now, 0.5) if dice.random() < 0.3 else None
        logs = LogQueue(folder) if dice.random() < 0.1 else logs
    ship(only_whole=False), logs.close(LOUD)
    for now in range(100, 200, 10):
        deliver(now, 1)
    rebuilt, dropped = bytearray(len(whole)), gap(limit, len(whole)) or range(0)
    for offset, data in stored.items():
        rebuilt[offset : offset + len(data)] = data
    assert (rebuilt[: dropped.start], rebuilt[dropped.stop :]) == (whole[: dropped.start], whole[dropped.stop :])
    assert (logs.backlog, list(folder.iterdir())) == (0, [])


def test_the_next_start_sends_a_chunk_with_its_line_and_order_and_one_that_has_only_data(logs, folder):
    logs.add(chunk := Chunk(LOUD, "stdout", 10, b"a\nb\n", 3, [0, 2, 5]))
    (folder / f"one-{2:012}-stderr-{0:020}").write_bytes(b"[1,[2]]\nplain")
    (folder / f"one-{3:012}-stderr-{0:020}.chunk").write_bytes(b"[1,[")
    sent = send(later := LogQueue(folder))
    assert sorted(sent.values(), key=lambda each: each.ticket.number) == [
        chunk,
        Chunk(QUIET, "stderr", 0, b"[1,[2]]\nplain"),
    ]
    later.confirm(sent)
    assert (later.backlog, list(folder.iterdir())) == (0, [])
