import re
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest

from apps.dashboard.charts.axes import COUNT, DURATION, PERCENT, time_ticks
from apps.dashboard.charts.drawing import Series, lines


def link(page, link_id):
    tag = re.search(rf'<a [^>]*id="{re.escape(link_id)}"[^>]*>', page.text)[0]
    return unescape(re.search('href="([^"]*)"', tag)[1])


@pytest.mark.parametrize(
    ("unit", "values", "labels"),
    [
        (COUNT, [], ["0", "1"]),
        (COUNT, [7], ["0", "2", "4", "6", "8"]),
        (COUNT, [1_200_000], ["0", "500k", "1M", "1.5M"]),
        (PERCENT, [100], ["0", "25%", "50%", "75%", "100%"]),
        (DURATION, [30, 75], ["0", "20 s", "40 s", "60 s", "80 s"]),
        (DURATION, [0, 0.5, 2, 500], ["0.1 s", "1 s", "10 s", "1 min", "10 min"]),
    ],
)
def test_an_axis_has_round_ticks_that_cover_the_values(unit, values, labels):
    scale = unit.scale(values)
    assert [tick.label for tick in scale.ticks] == labels
    assert all(value <= scale.levels[-1] and 0 <= scale.position(value) <= 100 for value in values)


def test_the_time_axis_names_the_day_at_midnight():
    start = datetime(2030, 1, 1, 20, 10, tzinfo=UTC)
    labels = [tick.label for tick in time_ticks(start, start + timedelta(hours=6))]
    assert labels == ["21:00", "22:00", "23:00", "2 Jan", "01:00", "02:00"]


def test_a_line_does_not_pass_off_a_step_with_no_data_as_zero():
    chart = lines("name", "Title", "", [Series("label", "look", [1, 0, None, 1])], "Empty.")
    drawn = {shape.kind: shape.path for shape in chart.shapes}
    assert drawn == {"line": "M0.5 0L1.5 100", "gaps": "M1.5 100L3.5 0", "dots": "M3.5 0h0"}


def test_a_queue_and_an_app_named_new_have_pages_beside_the_forms(api, sign_in):
    api.queue("new"), api.post("apps/", {"name": "new", "command": ["true"], "queue": "new"})
    browser = sign_in("admin")
    job = browser.get(f"/jobs/{api.submit(app='new')}/")
    for kind in ("queue", "app"):
        page = browser.get(link(job, kind))
        assert (page.context["scope"], page.context["waiting"]) == (f"{kind}:new", 1)
        assert browser.get(link(page, "to-policy")).context["scope"].name == f"{kind}:new"
        assert "form" in browser.get(f"/{kind}s/new/").context
    assert link(browser.get("/queues/"), "queue-new") == "/queues/~new/"


@pytest.mark.parametrize("query", ["", "window=30d", "since=2029-12-31T10:20&until=2030-01-01"])
def test_the_links_keep_the_subject_and_the_start_of_the_range(clock, api, sign_in, query):
    api.queue("etl")
    waiting, _ = api.submit(queue="etl"), api.submit()
    clock.shift(timedelta(seconds=1234.5))
    browser = sign_in("viewer")
    page = browser.get(f"/queues/etl/?{query}")
    for link_id in ("to-jobs", "waiting"):
        assert re.findall('id="job-([0-9]+)"', browser.get(link(page, link_id)).text) == [str(waiting)]
    for link_id in ("to-failures", "to-retries"):
        selection = link(page, link_id).partition("?")[2]
        assert selection.startswith("queue=etl&")
        assert not browser.get(link(page, link_id)).context.get("errors")
        since = api.get(f"queues/etl/stats/?{selection.removeprefix('queue=etl&')}")["since"]
        assert datetime.fromisoformat(since) == page.context["period"].start


def test_the_page_of_ad_hoc_commands_shows_nobody_s_command(api, sign_in):
    api.post("jobs/run/", {"command": ["echo", "walrus"]})
    page = sign_in("admin").get("/apps/adhoc/")
    assert (page.context["waiting"], "walrus" in page.text, "to-edit" in page.text) == (1, False, False)
