import re

from playwright.sync_api import expect

from tests.browser.test_outcomes import check_looks
from tests.support.cluster import gate

TOP_LINE = """() => {
    const log = document.querySelector("#output .lines"), {left, top} = log.getBoundingClientRect();
    return [Math.round(top), document.elementFromPoint(left + 150, top + 8).closest("[data-at]").textContent];
}"""


def check_on_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    check_looks(page)


def find(page, text):
    page.get_by_label("Find in the log").fill(text)
    page.get_by_label("Find in the log").press("Enter")
    expect(page.locator(".found")).to_contain_text(text)


def test_a_search_stays_live_shows_a_far_match_and_is_honest_about_what_was_dropped(cluster, page, tmp_path):
    script = f"seq 10000; printf '%02000d needle\\n' 0; {gate(tmp_path / 'go')}; echo last needle >&2"
    job = cluster.submit(script, policy={"attempt.log_limit": "8KiB"})
    page.goto(f"/jobs/{job.id}/")
    lines = page.locator("#output .lines > div")
    expect(lines.last).to_contain_text("needle")
    find(page, "5000")
    expect(page.locator(".found")).to_contain_text("in the part that was searched")
    expect(page.locator(".found")).to_contain_text("was not kept, and cannot be searched")
    find(page, "9999")
    expect(lines.last).to_have_text("out 9999 9999")
    find(page, "needle")
    expect(lines.last).to_contain_text("out 10001 [… 1,851 characters …]")
    expect(lines.last.locator("mark")).to_be_in_viewport()

    page.get_by_label("Find in the log").press_sequentially("half")
    typed = page.get_by_label("Find in the log").input_value()
    expect(page.locator("h1")).to_contain_text("running")
    (tmp_path / "go").touch()
    expect(page.locator("h1")).to_contain_text("succeeded")
    expect(lines.last).to_have_text("err 1 last needle")
    expect(page.get_by_label("Find in the log")).to_have_value(typed)
    expect(page.get_by_label("Find in the log")).to_be_focused()
    check_on_a_phone(page)
    page.get_by_role("link", name="out 10001").click()
    expect(page.locator(".lines > [aria-current]")).to_contain_text("0" * 2000 + " needle")


def test_a_reader_keeps_their_place_while_the_log_grows_moves_on_and_is_followed_by_a_retry(cluster, page, tmp_path):
    steps = ["seq 400", "seq 401 800", "seq 801 30000", "exit 1"]
    first = "; ".join(f"{gate(tmp_path / str(index))}; {step}" for index, step in enumerate(steps))
    script = f'[ "$MULLIGAN_ATTEMPT" = 2 ] && echo again && exit; {first}'
    job = cluster.submit(script, policy={"retry.local": 1, "backoff.base": 0})
    page.goto(f"/jobs/{job.id}/")
    log = page.locator("#output .lines")
    (tmp_path / "0").touch()
    expect(log).to_contain_text("out 400 400")
    page.evaluate("scrollTo(0, 200), document.querySelector('#output .lines').scrollTop = 1000")
    place = page.evaluate(TOP_LINE)

    (tmp_path / "1").touch()
    expect(log).to_contain_text("out 800 800")
    expect(log.locator("> div")).to_have_count(800)
    assert page.evaluate(TOP_LINE) == place
    (tmp_path / "2").touch()
    expect(page.get_by_text("The log has moved on")).to_be_visible()
    assert page.evaluate(TOP_LINE) == place
    (tmp_path / "3").touch()
    expect(page.locator("h1")).to_contain_text("succeeded")
    assert page.evaluate(TOP_LINE) == place

    later = page.get_by_role("link", name="Later lines").get_attribute("href")
    page.get_by_role("button", name="Go to the end").click()
    expect(log.get_by_text("30000", exact=True)).to_be_attached()
    page.get_by_role("link", name="Go to attempt 2").click()
    expect(log).to_have_text("out 1 again")
    page.goto(later)
    expect(log.locator("> div").first).to_have_text("out 801 801")


def test_both_streams_come_in_order_and_an_array_s_failed_tasks_lead_to_them(cluster, page):
    say = "echo $1 >&$2; sleep 0.2"
    items = [{"script": "true"}, {"script": f"say() {{ {say}; }}; say one 2; say two 1; say broke 2; exit 3"}]
    job = cluster.submit("true", array={"items": items}, policy={"retry.local": 0, "retry.reput": 0})
    job.wait("failed")
    page.goto(f"/jobs/{job.id}/")
    row = page.locator("#failed-tasks tbody tr")
    expect(row).to_contain_text(re.compile(r'1\s+script="say\(\).*exit 3.*broke', re.DOTALL))
    row.get_by_role("link", name="Log of task 1").click()
    expect(page.locator("#output .lines > div")).to_have_text(["err 1 one", "out 1 two", "err 2 broke"])
    started = page.locator(".attempts .started time").first
    expect(started).to_contain_text(f"{job.attempts[-1]['started_at'][11:19]} UTC")
    check_on_a_phone(page)
    page.get_by_role("link", name=re.compile("^stdout")).click()
    expect(page.locator("#output .lines > div")).to_have_text(["out 1 two"])
