import pytest

from controlplane.core.outcomes import Outcome
from controlplane.wire.messages import VERSION, Ack, Assignment, AssignmentId, AttemptLimits, Chunk, Finished, Orders
from controlplane.worker.logs.log_queue import LogQueue
from controlplane.worker.logs.output import CHUNK_BYTES
from controlplane.worker.protocol.agent import Agent
from controlplane.worker.protocol.spool import Spool, SpoolRecord
from tests.support.cluster import gate
from tests.support.waiting import until

pytestmark = pytest.mark.slow


class Scheduler:
    """The other end, played by hand."""

    def __init__(self, agent):
        self.agent, self.reports, self.chunks = agent, {}, {}

    def order(self, **fields):
        self.agent.receive(Orders(VERSION, self.agent.incarnation, **fields))

    def hear(self):
        self.agent.repeat_everything()
        self.chunks = self.agent.logs.take(2**20, now=0, heard_at=0)
        self.agent.logs.note_sent(self.chunks, now=0)
        update = self.agent.outgoing()
        self.reports = update.reports
        return update.heartbeat

    def acknowledge(self, issued=0, live=(), timeout=600):
        for _ in range(2):  # the first answer puts it in touch, and the second gives it a lease
            self.order(ack=Ack(self.hear().beat, issued, list(live), timeout))

    def assign(self, number, script="true"):
        self.order(
            assignments=[Assignment(number, ["sh", "-c", f"echo {number} >> ledger; {script}"], AttemptLimits())]
        )

    def finish_of(self, number):
        def finished():
            self.hear()
            return [r for r in self.reports.values() if isinstance(r, Finished) and r.ticket.number == number]

        return until(finished, f"the finish of {number}")[0]

    def confirm(self):
        self.order(confirmed_reports=list(self.reports), confirmed_chunks=list(self.chunks))


@pytest.fixture
def start(options, home, executor, guardian, members):
    agents = []

    def start_agent(**more):
        executor._logs = logs = LogQueue(home.logs)  # each start reads the folder afresh
        callbacks = {"on_lease": guardian.extend_lease, "on_group_status": members.update_status}
        agents.append(Agent("w", options.offer, home, executor, logs, **callbacks, **more))
        return Scheduler(agents[-1])

    yield start_agent
    for agent in agents:
        agent.stop_programs()
        agent._pool.shutdown()  # or its threads would use the folder's lock after that is closed


@pytest.fixture
def ledger(tmp_path):
    (tmp_path / "ledger").touch()
    return lambda: (tmp_path / "ledger").read_text().split()


def test_a_repeat_runs_nothing_before_during_or_after_the_confirmation(start, ledger):
    scheduler = start()
    scheduler.acknowledge()
    scheduler.assign(1)
    scheduler.assign(1)
    scheduler.finish_of(1)
    scheduler.confirm()
    scheduler.assign(1)
    scheduler.acknowledge(issued=1)
    scheduler.assign(1)
    assert (scheduler.hear().holds, ledger()) == ([], ["1"])


def test_a_stop_that_overtakes_its_assignment_bars_it(start, ledger):
    scheduler = start()
    scheduler.acknowledge()
    scheduler.order(stops=[1])
    scheduler.assign(1)
    assert (scheduler.finish_of(1).outcome, scheduler.finish_of(1).duration, ledger()) == ("stopped", None, [])


def test_out_of_touch_nothing_starts_and_the_next_answer_weeds_out_the_stale(start, ledger):
    scheduler = start()
    scheduler.acknowledge(timeout=0)  # as after a freeze: acknowledged, but too long ago
    beat = scheduler.hear().beat
    scheduler.assign(1)
    scheduler.assign(2)
    scheduler.order(ack=Ack(beat, issued=2, live=[2], worker_timeout=600))
    scheduler.acknowledge(issued=2, live=[2])
    assert [scheduler.finish_of(number).outcome for number in (1, 2)] == ["stopped", "succeeded"]
    assert ledger() == ["2"]


def test_orders_for_another_incarnation_are_ignored(start):
    scheduler = start()
    scheduler.acknowledge()
    scheduler.agent.receive(Orders(VERSION, "earlier", [Assignment(1, ["true"], AttemptLimits())]))
    assert scheduler.hear().holds == []


def test_an_attempt_that_the_scheduler_has_given_up_is_killed(start, ledger):
    scheduler = start()
    scheduler.acknowledge()
    scheduler.assign(1, "sleep 600")
    until(ledger, "the program to start")
    scheduler.acknowledge(issued=1, live=[])
    assert scheduler.finish_of(1).signal == "SIGTERM"


def test_no_more_programs_run_than_there_are_slots(start, ledger, tmp_path):
    scheduler = start()
    scheduler.acknowledge()
    for number in (1, 2, 3):
        scheduler.assign(number, gate(tmp_path / "go"))
    until(lambda: len(ledger()) >= 2, "two programs")
    scheduler.order(stops=[3])
    assert scheduler.finish_of(3).duration is None


def test_a_finish_and_its_log_outlive_the_worker_until_both_are_confirmed(start, home):
    first = start()
    first.acknowledge()
    first.assign(1, "echo last words; exit 3")
    first.finish_of(1)

    second = start()
    assert second.finish_of(1).exit_code == 3
    assert [chunk.data for chunk in second.chunks.values()] == [b"last words\n"]
    second.order(confirmed_reports=list(second.reports))
    assert (list(home.spool.iterdir()), len(list(home.logs.iterdir()))) == ([], 1)
    second.confirm()
    assert not list(home.logs.iterdir())


def test_the_chunks_in_a_spool_of_the_first_release_are_sent_as_they_were_cut(start, home):
    chunk = Chunk(ticket := AssignmentId("earlier", 1), "stdout", 0, b"x" * 256 * 1024)
    Spool(home.spool).keep(SpoolRecord(Finished(ticket, Outcome.SUCCEEDED), [chunk]))
    assert list(start().agent.logs.take(CHUNK_BYTES, now=0, heard_at=0).values()) == [chunk]


def test_a_finish_whose_log_cannot_be_sent_is_reported_all_the_same(start):
    scheduler = start()
    scheduler.acknowledge()
    scheduler.assign(1, "echo said")

    def finish():
        update = scheduler.agent.outgoing()
        return update and [report for report in update.reports.values() if isinstance(report, Finished)]

    assert until(finish, "the finish")[0].stdout_size == 5
    assert scheduler.hear().log_backlog > 0


def test_finishes_that_share_a_spool_file_are_replayed_up_to_one_that_was_cut_short(start, home):
    first = start()
    first.acknowledge()
    for number in (1, 2, 3):
        first.assign(number), first.finish_of(number)
    [file] = home.spool.iterdir()
    file.write_bytes(file.read_bytes()[:-1])

    second = start()
    second.finish_of(2)
    assert sorted(report.ticket.number for report in second.reports.values()) == [1, 2]
    second.confirm()
    assert not list(home.spool.iterdir())


def test_a_spool_that_cannot_be_written_or_read_loses_nothing_else(start, home):
    (home.spool / "cut-short").write_bytes(b"\x83\xa6rep")
    scheduler = start()
    home.spool.rmdir()
    scheduler.acknowledge()
    scheduler.assign(1)
    assert scheduler.finish_of(1).outcome == "succeeded"


def test_a_draining_worker_finishes_what_runs_and_hands_back_the_rest(start, ledger, tmp_path):
    scheduler = start()
    scheduler.acknowledge()
    scheduler.assign(1, gate(tmp_path / "go"))
    scheduler.agent.drain()
    scheduler.assign(2)
    assert (scheduler.finish_of(2).outcome, scheduler.agent.drained) == ("stopped", False)
    (tmp_path / "go").touch()
    assert scheduler.finish_of(1).outcome == "succeeded"
    scheduler.confirm()
    assert (scheduler.agent.drained, ledger()) == (True, ["1"])


@pytest.mark.parametrize("is_recalled", [False, True])
def test_what_was_sent_ahead_is_handed_back_unstarted(start, ledger, tmp_path, monkeypatch, is_recalled):
    monkeypatch.setattr("controlplane.worker.protocol.waiting.HANDED_BACK_AFTER", 600 if is_recalled else 0.1)
    scheduler = start()
    scheduler.acknowledge()
    scheduler.assign(1, gate(tmp_path / "go")), scheduler.assign(2, gate(tmp_path / "go"))
    scheduler.order(assignments=[Assignment(3, ["true"], AttemptLimits(), is_ahead=True)])
    scheduler.order(recall=is_recalled)
    assert (scheduler.finish_of(3).outcome, scheduler.finish_of(3).duration) == ("stopped", None)


def announced_exit(scheduler):
    return until(lambda: (heartbeat := scheduler.hear()).draining and heartbeat, "the worker to say that it is idle")


def test_an_idle_worker_runs_what_was_assigned_before_it_was_heard_and_leaves_later(start, ledger):
    scheduler = start(idle_exit=0.3)
    scheduler.acknowledge()
    heartbeat = announced_exit(scheduler)
    scheduler.assign(1)
    scheduler.order(ack=Ack(heartbeat.beat, 1, [1], 600))
    assert (scheduler.finish_of(1).outcome, ledger(), scheduler.hear().draining) == ("succeeded", ["1"], False)
    scheduler.confirm()
    heartbeat = announced_exit(scheduler)
    assert not scheduler.agent.drained  # until the scheduler has heard
    scheduler.order(ack=Ack(heartbeat.beat, 1, [], 600))
    assert scheduler.agent.drained


@pytest.mark.parametrize("doubt", ["an assignment on its way", "an answer to an earlier heartbeat"])
def test_an_idle_worker_stays_while_the_scheduler_may_count_on_it(start, doubt):
    scheduler = start(idle_exit=0.3)
    scheduler.acknowledge()
    earlier, heartbeat = scheduler.hear(), announced_exit(scheduler)
    ack = (
        Ack(heartbeat.beat, 1, [1], 600) if "assignment" in doubt else Ack(earlier.beat - earlier.draining, 0, [], 600)
    )
    scheduler.order(ack=ack)
    assert not scheduler.agent.drained
