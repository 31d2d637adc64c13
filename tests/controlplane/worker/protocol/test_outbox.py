from controlplane.core.outcomes import Outcome
from controlplane.wire.messages import AssignmentId, Finished
from controlplane.worker.protocol.outbox import Outbox


def finish(number, result_size=0):
    return Finished(AssignmentId("one", number), Outcome.SUCCEEDED, result="1" * result_size)


def numbers(outbox, now, heard_at=0, **options):
    return [report.ticket.number for report in outbox.take(now, heard_at, True, **options).values()]


def test_large_results_are_spread_over_updates_and_small_ones_do_not_wait_for_them():
    outbox = Outbox()
    for number in range(5):
        outbox.add(finish(number, 64 * 1024), 0, 0)
    outbox.add(finish(5), 0, 0)
    assert [numbers(outbox, 0) for _ in range(4)] == [[0, 1, 5], [2, 3, 5], [4, 5], [5]]
    assert numbers(outbox, 0, is_last=True) == list(range(6))


def test_a_large_result_is_repeated_only_to_a_scheduler_that_is_there():
    outbox = Outbox()
    outbox.add(finish(1, 64 * 1024), 0, 0)
    assert [numbers(outbox, 0), numbers(outbox, 600), numbers(outbox, 600, heard_at=600)] == [[1], [], [1]]
    assert outbox.next_due_at() > 600


def test_a_finish_is_held_until_its_log_is_sent_or_its_time_is_up():
    outbox = Outbox()
    for number in (1, 2):
        outbox.add(finish(number), 0, 0, held_until=1)
    assert (numbers(outbox, 0), outbox.next_due_at()) == ([], 1)
    outbox.release([AssignmentId("one", 1), AssignmentId("one", 2)], lambda ticket: ticket.number == 2)
    assert (outbox.next_due_at(), numbers(outbox, 0), numbers(outbox, 1)) == (0, [1], [1, 2])


def test_a_result_that_has_grown_past_an_updates_share_by_escaping_is_sent():
    outbox = Outbox()
    outbox.add(finish(1, 6 * 32 * 1024), 0, 0)
    assert numbers(outbox, 0) == [1]
