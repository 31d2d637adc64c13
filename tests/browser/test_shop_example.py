import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.cluster import EXAMPLES, MULLIGAN, Cluster, clean_environment
from tests.support.waiting import until

SHOP = EXAMPLES / "shop"


@pytest.fixture
def shop(seed):
    """A cluster of its own, since other tests count the workers of the shared one."""
    with Cluster(seed) as cluster, cluster.watched():
        broker = {"BROKER_URL": f"redis+socket://{cluster.redis.socket}"}
        worker = [*MULLIGAN, "celery", "-A", "shop", "--workdir", SHOP, "--python", sys.executable]
        cluster.spawn("worker", worker, cluster.worker_env | broker)
        command = [sys.executable, SHOP / "manage.py", "order", "tea", "cake"]
        with subprocess.Popen(command, env=clean_environment(**broker), stdout=subprocess.PIPE, text=True) as order:
            yield cluster, order
            order.kill()


def test_shortening_the_backoff_of_a_celery_task_s_waiting_retry_lets_get_return(browser, shop):
    cluster, order = shop
    with browser.new_context(base_url=cluster.url) as context:
        page = context.new_page()
        page.goto("/jobs/")
        page.get_by_label("Name").fill("ada")
        page.get_by_label("Password").fill(cluster.password)
        page.get_by_role("button", name="Sign in").click()
        [charge] = until(lambda: cluster.api.all("jobs/?app=orders.tasks.charge&state=backoff"), "the retry to wait")
        page.locator(f"#job-{charge['id']}").click()
        expect(page.locator(".reason")).to_contain_text(re.compile("The code asked for retry 1.*10 min"))
        expect(page.locator("#exception")).to_contain_text("BankIsBusy")

        page.get_by_role("link", name="Policy of orders.tasks.charge").click()
        page.get_by_role("textbox", name="backoff.base").fill("1s")
        assert order.poll() is None
        page.get_by_role("button", name="Save").click()
        assert order.communicate(timeout=30)[0].endswith("Paid $10. The receipt went to ada@example.com.\n")

        page.goto(f"/jobs/{charge['id']}/")
        expect(page.locator("h1")).to_contain_text("succeeded")
        expect(page.locator(".attempts tbody tr")).to_have_count(2)
        expect(page.locator(".history")).to_contain_text("so the policy chose the wait")
