from datetime import UTC, datetime

import pytest

from apps.jobs.models import Job
from apps.schedules.models import Schedule
from tests.support.client import Api


def make(api, cron, **fields):
    return api.post("schedules/", {"name": "s", "cron": cron, "job": {"app": "hello"}, "overlap": "allow"} | fields)


def fired():
    return [f"{at:%d %H:%M}" for at in Job.objects.order_by("id").values_list("scheduled_at", flat=True)]


@pytest.mark.parametrize(
    ("day", "cron", "in_utc"),
    [
        ((3, 31), "30 2 * * *", ["31 01:00"]),  # 02:30 does not exist, so it runs at 03:00
        ((10, 27), "30 2 * * *", ["27 00:30"]),  # 02:30 comes twice
        ((3, 31), "30 * * * *", ["31 00:30", "31 01:30", "31 02:30"]),
        ((10, 27), "30 * * * *", ["27 00:30", "27 01:30", "27 02:30"]),
    ],
)
def test_each_due_time_fires_once_across_clock_changes_and_restarts(rig, api, clock, day, cron, in_utc):
    clock.move_to(datetime(2030, *day, tzinfo=UTC))
    make(api, cron, timezone="europe/berlin")
    for _ in range(12):
        rig.jump(900), rig.restart_scheduler(), rig.run()
    assert fired() == in_utc


def test_one_made_in_the_hour_that_repeats_does_not_fire_for_a_time_that_has_passed(api, clock):
    clock.move_to(datetime(2030, 10, 27, 1, 10, tzinfo=UTC))
    assert make(api, "30 2 * * *", timezone="Europe/Berlin")["next_at"] == "2030-10-28T01:30:00Z"


@pytest.mark.parametrize(
    ("cron", "down", "times"),
    [("* * * * *", 200, ["01 00:01", "01 00:02", "01 00:03"]), ("@hourly", 3 * 3600 + 1800, ["01 03:00"])],
)
def test_after_a_short_outage_all_times_fire_and_after_a_long_one_the_latest(rig, api, cron, down, times):
    make(api, cron)
    rig.jump(down)
    assert fired() == times
    assert ("were missed" in api.get("schedules/s/")["last_note"]) == (len(times) == 1)


@pytest.mark.parametrize(
    ("overlap", "states"),
    [("skip", ["running"]), ("allow", ["pending", "running"]), ("replace", ["pending", "cancelled"])],
)
def test_overlaps(rig, api, overlap, states):
    worker = rig.join("w")
    make(api, "* * * * *", overlap=overlap)
    rig.advance(120)
    assert [job["state"] for job in api.all("jobs/?schedule=s")] == states
    assert worker.holds[1].env["MULLIGAN_SCHEDULED_AT"] == "2030-01-01T00:01:00Z"


def test_a_refused_job_is_shown_and_the_schedule_goes_on(rig, api, sign_in):
    make(api, "* * * * *")
    api.patch("queues/default/", {"state": "closed"}), rig.jump(60)
    assert all("Queue default is closed" in sign_in("viewer").get(path).text for path in ("/", "/schedules/"))
    api.patch("queues/default/", {"state": "open"}), rig.jump(60)
    assert (fired(), api.get("schedules/s/")["is_failing"]) == (["01 00:02"], False)


def test_a_pause_is_not_made_up_for(rig, api, sign_in):
    make(api, "* * * * *")
    sign_in("operator").post("/schedules/s/switch/", {"pause": ""}), rig.jump(130)
    api.patch("schedules/s/", api.get("schedules/s/") | {"enabled": True}), rig.jump(60)
    assert fired() == ["01 00:03"]


@pytest.mark.parametrize("cron", ["61 * * * *", "0 0 30 2 *", "*/0 * * * *", "", "\u00b2 * * * *", "* * * * 5#"])
def test_every_fault_is_named(api, cron):
    body = {"name": "s", "cron": cron, "timezone": "Berlin", "job": {"app": "helo", "not_before": "2031-01-01"}}
    faults = api.faults("POST", "schedules/", body)
    assert set(faults) == {"cron", "timezone", "job.app", "job.not_before"}
    assert "Europe/Berlin" in faults["timezone"]


def test_a_token_that_is_held_to_apps_cannot_schedule_others(api):
    make(api, "@daily")
    held = Api("operator", apps=["other"])
    held.refused(403, "POST", "schedules/", {"name": "t", "cron": "@daily", "job": {"app": "hello"}})
    held.refused(404, "DELETE", "schedules/s/")


def test_saving_says_when_it_is_due(api, clock, sign_in):
    clock.move_to(datetime(2027, 3, 27, tzinfo=UTC))
    fields = {"cron": "0 30 2 * * *", "timezone": "Europe/Berlin"}
    summary = (
        "At 02:30 every day, in Europe/Berlin. "
        "Next: Sat 2027-03-27 02:30 CET, Sun 2027-03-28 03:00 CEST, Mon 2027-03-29 02:30 CEST."
    )
    listed = {"schedules": [fields | {"name": "s", "job": {"app": "hello"}}]}
    for answer in (api.post("configuration/?dry_run=true", listed)["schedules"][0], make(api, **fields)):
        assert answer["next_times"] == ["2027-03-27T01:30:00Z", "2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]
        assert (answer["summary"], answer["warnings"]) == (summary, [])
    form = fields | {"starts": "app:hello", "overlap": "skip"}
    assert summary in sign_in("operator").post("/schedules/s/edit/", form, follow=True).text


def test_a_stored_step_that_is_now_refused_goes_on_working_with_a_warning(rig, api, sign_in):
    make(api, "@hourly")
    assert "cron" in api.faults("PATCH", "schedules/s/", {"cron": "*/90 * * * *"})
    Schedule.objects.update(cron="*/90 * * * *")
    rig.jump(3600), rig.jump(3600)
    assert fired() == ["01 01:00", "01 02:00"]
    shown = api.patch("schedules/s/", api.get("schedules/s/") | {"enabled": False})
    assert (shown["cron"], shown["in_words"]) == ("*/90 * * * *", "At the start of every hour")
    applied = api.post("configuration/", api.get("configuration/"))
    assert (applied["changes"], applied["warnings"]) == ([], [f"schedule:s: {shown['warnings'][0]}"])
    assert "not every 90 minutes" in sign_in("viewer").get("/schedules/").text


def test_the_pages_warn_on_saving_and_say_the_times_when_it_is_opened_again(api, sign_in):
    browser = sign_in("operator")
    form = {"name": "s", "cron": "30 2 * * * *", "overlap": "skip", "starts": "app:hello"}
    saved = browser.post("/schedules/new/", form, follow=True)
    assert ["Nomad" in str(message) for message in saved.context["messages"]] == [False, False, True]
    page = browser.get("/schedules/s/edit/").text
    assert "past every hour, in UTC. Next: " in page
    assert "In Nomad they end with the year" in page
