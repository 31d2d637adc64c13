import json
import re

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.cluster import mulligan
from tests.support.waiting import until


def test_a_queue_s_charts_are_read_by_pointer_key_and_touch_and_lead_to_its_policy(cluster, browser, page):
    cluster.api.post("queues/", {"name": "default.charted.daily"})
    cluster.api.patch("policies/queue:default.charted/", {"values": {"retry.local": 1, "backoff.base": 0}})
    cluster.submit('[ "$MULLIGAN_ATTEMPT" = 2 ]', queue="default.charted.daily").wait("succeeded")
    until(
        lambda: (
            (now := cluster.api.get("queues/default.charted/stats/")["total"])["succeeded"] and now["run_time"]["p50"]
        )
    )
    printed = mulligan(cluster.env, "queues", "stats", "default.charted", "--window", "1h").stdout
    assert re.search(r"^in all +\S+ +\S+ +1 +1 +0 .* of queue:default.charted: ", printed, re.MULTILINE | re.DOTALL)
    as_json = mulligan(cluster.env, "apps", "stats", "script", "--json").stdout
    assert json.loads(as_json)["total"]["retried"] >= 1

    page.goto("/queues/")
    page.get_by_role("link", name="default.charted", exact=True).click()
    expect(page.locator("#failure-rate")).to_contain_text("50%")
    page.get_by_role("link", name="7d").click()
    expect(page).to_have_url(re.compile(r"\?window=7d$"))

    plot, readout = page.get_by_role("slider", name="Throughput"), page.locator(".readout")
    steps = json.loads(plot.get_attribute("data-series"))[0]["texts"]
    plot.focus()
    expect(readout).to_contain_text("UTC to now")
    plot.press("Home")
    expect(plot).to_have_attribute("aria-valuetext", re.compile(r"to \d\d:00 UTC, succeeded 0, retried 0, failed 0$"))
    page.evaluate("document.getElementById('live').dataset.old = ''")
    expect(page.locator("#live[data-old]")).to_have_count(0)  # it has refreshed
    page.keyboard.press("ArrowRight")
    expect(plot).to_have_attribute("aria-valuenow", "2")

    box = plot.bounding_box()
    busy = {"x": box["width"] * (steps.index("1") + 0.5) / len(steps), "y": 40}
    plot.hover(position=busy)
    expect(readout).to_contain_text("succeeded 1")
    expect(page.locator(".plot .cursor")).to_have_count(5)
    page.mouse.down(), page.mouse.move(box["x"] + box["width"] * 0.9, box["y"] + 40), page.mouse.up()
    expect(page).to_have_url(re.compile(r"\?since=20"))
    expect(page.locator("#chart-attempts")).to_contain_text("attempts per hour")
    expect(page.locator("#changes")).to_contain_text("retry.local")
    page.get_by_text("Other range").click()
    page.get_by_label("From, in UTC").fill("2020-01-01T00:00")
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_role("alert")).to_contain_text("up to 31 days")
    assert Axe().run(page).violations_count == 0

    options = {"has_touch": True, "timezone_id": "Asia/Kolkata", "color_scheme": "dark"}
    size, signed_in = {"width": 390, "height": 800}, page.context.storage_state()
    with browser.new_context(base_url=cluster.url, storage_state=signed_in, viewport=size, **options) as phone:
        (small := phone.new_page()).goto("/apps/script/")
        small.get_by_role("slider", name="Run time").tap()
        expect(small.locator(".readout")).to_contain_text(re.compile(r":00 UTC.*:30 (IST|GMT\+5:30).*p99"))
        assert small.evaluate("document.documentElement.scrollWidth") <= 390
        results = Axe().run(small)
        assert results.violations_count == 0, results.generate_report()

    page.get_by_role("link", name="Policy", exact=True).click()
    expect(page).to_have_url(re.compile("/policies/queue:default.charted/$"))
