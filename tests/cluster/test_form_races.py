from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.forms import Form


class Browser(httpx.Client):
    def post(self, path, data):
        return super().post(path, data=data)


def test_forms_that_are_saved_at_the_same_moment_lose_no_change(cluster):
    cluster.api.post("apps/", {"name": "contended", "command": ["true"]})
    with Browser(base_url=cluster.url, trust_env=False, timeout=60) as browser, ThreadPoolExecutor(8) as pool:
        browser.get("/login/")
        token = browser.cookies["csrftoken"]
        browser.post("/login/", {"username": "ada", "password": cluster.password, "csrfmiddlewaretoken": token})
        forms = [Form(browser, "/apps/contended/edit/").fill({"env": f"V{number}=x"}) for number in range(8)]
        assert [answer.status_code for answer in pool.map(Form.send, forms)] == [302] * 8
    assert sorted(cluster.api.get("apps/contended/")["env"]) == [f"V{number}" for number in range(8)]
