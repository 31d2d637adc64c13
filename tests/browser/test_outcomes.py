import json
import re
import sys

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

MODULE = """
import os, time, mulligan

class PeerClosedTheConnectionBeforeItHadAnsweredError(ConnectionError): ...
def work(gates):
    task = mulligan.current_task()
    if not os.path.exists(f"{gates}/mended"):
        for done in (1, 3):
            task.progress(done, 4, f"<b>part {done}")
            while not os.path.exists(f"{gates}/{done}"):
                time.sleep(0.05)
        raise PeerClosedTheConnectionBeforeItHadAnsweredError("<i>peer " + "x" * 300)
    return {"rows": list(range(50_000))}
"""


def check_looks(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()


@pytest.fixture
def job(cluster, tmp_path):
    (tmp_path / "parts.py").write_text(MODULE)
    cluster.api.post(
        "apps/", {"name": "parts", "function": "parts:work", "python": sys.executable, "cwd": str(tmp_path)}
    )
    policy = {"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"}
    return cluster.post({"app": "parts", "params": {"gates": str(tmp_path)}, "policy": policy})


def test_a_function_s_progress_then_its_exception_then_a_rule_for_it_then_its_result(page, job, tmp_path):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"/jobs/{job.id}/")
    bar = page.get_by_role("progressbar", name="Progress")
    expect(bar).to_have_attribute("aria-valuetext", "1 of 4 (25%)")
    (tmp_path / "1").touch()
    expect(bar).to_have_attribute("value", "75")
    expect(page.locator("#progress")).to_contain_text("<b>part 3")

    (tmp_path / "3").touch()
    card = page.locator("#exception")
    expect(card).to_contain_text("<i>peer")
    expect(card).to_contain_text("at parts.py:12 in work")
    card.get_by_text("Traceback", exact=True).click()
    page.evaluate("document.getElementById('live').dataset.old = ''")
    expect(page.locator("#live[data-old]")).to_have_count(0)
    expect(card.get_by_text("most recent call last")).to_be_visible()
    page.evaluate("void htmx.on('htmx:beforeRequest', event => event.preventDefault())")
    check_looks(page)

    (tmp_path / "mended").touch()
    page.goto("/failures/?app=parts")
    expect(page.locator(".causes")).to_contain_text("raised PeerClosed")
    check_looks(page)
    page.get_by_role("link", name="Make a rule").click()
    expect(page.get_by_label("and the exception is")).to_have_value(re.compile(r"^parts\.PeerClosed"))
    page.get_by_label("and the exception is").fill("KeyError, IOError")
    page.get_by_label("Then").select_option("retry_free")
    page.get_by_label("With a base of").fill("0s")
    page.get_by_role("button", name="Save").click()
    job.wait("succeeded")

    page.goto(f"/jobs/{job.id}/")
    expect(page.locator("#result")).to_contain_text('"rows"')
    assert len(page.locator("#result").inner_text()) <= 10_000
    whole = page.request.get(page.get_by_role("link", name="Download all of it").get_attribute("href"))
    assert json.loads(whole.body()) == {"rows": list(range(50_000))}
