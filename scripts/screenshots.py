"""Remakes docs/images/ from the demo."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.cluster import MULLIGAN
from tests.support.up import running_up
from tests.support.waiting import until

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, running_up([*MULLIGAN, "up", "--demo"], Path(folder)) as up:

        def saved_by_a_reput() -> int | None:
            jobs = [job["id"] for job in up.api.all("jobs/?tag=demo&app=demo-resize&state=succeeded")]
            return next((job for job in jobs if len(up.api.all(f"jobs/{job}/attempts/")) == 3), None)

        # Quarantine would keep jobs from the broken worker before one has been re-put.
        up.api.patch("policies/global/", {"values": {"quarantine.enabled": False}})
        pages = {"job": f"/jobs/{until(saved_by_a_reput, seconds=300)}/", "policy": "/policies/queue:demo.media/"}
        pages |= {"overview": "/", "retries": "/retries/", "queue": "/queues/demo/", "app": "/apps/demo-resize/"}
        failed = until(lambda: up.api.all("runs/?state=failed"), seconds=300)
        pages["run"] = f"/runs/{failed[0]['id']}/"
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(base_url=up.url, viewport={"width": 1280, "height": 720})
            page.goto("/login/")
            page.get_by_label("Name").fill("admin")
            page.get_by_label("Password").fill(up.password)
            page.get_by_role("button", name="Sign in").click()
            for name, path in pages.items():
                page.goto(path)
                # The demo's command holds the path of this installation, and every reader's is different.
                page.evaluate("document.querySelectorAll('h3:has(+ #command), #command').forEach(e => e.remove())")
                if name == "policy":
                    page.get_by_role("textbox", name="retry.reput", exact=False).first.fill("0")
                    page.locator("#past").wait_for()
                page.set_viewport_size({"width": 1280, "height": 1120 if name in ("queue", "app") else 720})
                page.screenshot(path=IMAGES / f"{name}.png")


if __name__ == "__main__":
    main()
