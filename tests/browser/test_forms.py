"""Forms keep what was typed, and what colleagues saved meanwhile."""

from random import Random

from playwright.sync_api import expect

from tests.support import generated


def press(page, name="Save"):
    page.get_by_role("button", name=name, exact=True).click()


def test_opening_and_saving_changes_nothing(cluster, page):
    lines = {"command": ["sh", "-c", "a \\\nb"], "env": {"KEY": "a\nb"}, "description": "One.\n\nTwo.\n"}
    cluster.api.post("apps/", {"name": "lines", "parameters": {"sql": {"default": "select\r\n1"}}} | lines)
    made = [make(cluster.api, Random(1), f"odd-{make.__name__}")[:2] for make in generated.MAKERS]
    for path, route in [("/apps/lines/edit/", "apps/lines/"), *made]:
        before = cluster.api.get(route)
        page.goto(path)
        press(page)
        expect(page.get_by_text("Nothing was changed.")).to_be_visible()
        assert cluster.api.get(route) == before
    cluster.api.http.delete(made[generated.MAKERS.index(generated.notification)][1])


def test_a_colleague_s_changes_outlast_a_save_from_an_older_page(cluster, page):
    api = cluster.api
    api.post("queues/", {"name": "weighed"}), api.post("apps/", {"name": "edited", "command": ["true"]})
    api.post("schedules/", {"name": "edited", "cron": "@yearly", "job": {"app": "edited"}})
    for thing, label, mine, theirs in (
        ("queues/weighed/", "Weight", {"weight": 3}, {"state": "paused"}),
        ("apps/edited/", "Description", {"description": "mine"}, {"command": ["false"]}),
        ("schedules/edited/", "Time zone", {"timezone": "Asia/Tokyo"}, {"cron": "0 0 2 1 *"}),
    ):
        page.goto(f"/{thing}edit/")
        api.patch(thing, theirs)
        page.get_by_label(label).fill(str(*mine.values()))
        press(page)
        expect(page.get_by_text("What someone else changed meanwhile is kept")).to_be_visible()
        assert api.get(thing).items() >= (mine | theirs).items()

    page.goto("/apps/edited/edit/")
    api.patch("apps/edited/", {"command": ["echo", "theirs"]})
    page.get_by_label("Command").fill('["echo", "mine"]')
    press(page)
    expect(page.get_by_role("alert")).to_contain_text("echo theirs")
    page.get_by_label("Replace theirs with mine").check()
    press(page)
    expect(page.get_by_text("Saved app edited.")).to_be_visible()
    assert api.get("apps/edited/")["command"] == ["echo", "mine"]


def test_what_was_typed_outlasts_a_new_sign_in(cluster, page):
    cluster.api.post("queues/", {"name": "patient"})
    page.goto("/queues/patient/edit/")
    page.get_by_label("Weight").fill("7")
    page.context.clear_cookies(name="mulligan_session")
    press(page)
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Sign in again").click()
    with opened.value as tab:
        tab.get_by_label("Name").fill("ada")
        tab.get_by_label("Password").fill(cluster.password)
        press(tab, "Sign in")
        expect(tab.get_by_role("heading", name="Overview", exact=True)).to_be_visible()
    press(page)
    expect(page.get_by_text("Saved queue patient.")).to_be_visible()
    assert cluster.api.get("queues/patient/")["weight"] == 7


def test_the_app_form_discards_nothing_and_the_submit_form_chooses_nothing(cluster, page):
    page.goto("/apps/new/")
    page.get_by_label("Name", exact=True).fill("script")
    page.get_by_label("Command").fill("echo")
    page.get_by_label("Ready pattern").fill("^up")
    press(page, "Add a parameter")
    page.get_by_label("Parameter", exact=True).fill("source")
    page.get_by_label("Default", exact=True).fill("a.png")
    press(page)
    expect(page.locator("form.sheet")).to_contain_text("A required parameter has no default")
    expect(page.locator("form.sheet")).to_contain_text("A pattern counts only if Ready is output")
    page.get_by_label("Ready pattern").clear(), page.get_by_label("Default", exact=True).clear()
    press(page)
    expect(page.get_by_text("App script exists already. Choose another name, or change that one.")).to_be_visible()

    mode = {"mode": {"type": "choice", "choices": ["wipe", "check"]}}
    cluster.api.post("apps/", {"name": "renamed", "command": ["true"], "parameters": mode | {"src": {"default": ""}}})
    page.goto("/apps/renamed/submit/")
    expect(page.get_by_label("mode")).to_have_value("")
    page.get_by_label("mode").select_option("check"), page.get_by_label("src").fill("a.png")
    cluster.api.patch("apps/renamed/", {"parameters": mode | {"source": {"default": ""}}})
    press(page, "Submit")
    expect(page.get_by_role("alert")).to_contain_text("app renamed changed after you opened this")
    expect(page.get_by_label("src")).to_have_value("a.png")
    page.get_by_label("source").fill("a.png"), page.get_by_label("src").clear()
    press(page, "Submit")
    page.wait_for_url("**/jobs/*/")
    assert [job["params"] for job in cluster.api.all("jobs/?app=renamed")] == [{"mode": "check", "source": "a.png"}]


def test_a_schedule_s_job_has_the_fields_of_its_app(cluster, page):
    page.goto("/schedules/new/")
    page.get_by_label("Name", exact=True).fill("fielded"), page.get_by_label("Cron").fill("@yearly")
    page.get_by_label("It starts").select_option("app:script")
    page.get_by_role("textbox", name="script").fill("true")
    press(page)
    expect(page.get_by_text("Saved schedule fielded.")).to_be_visible()
    assert cluster.api.get("schedules/fielded/")["job"]["params"] == {"script": "true"}


def test_slips_make_no_token_account_or_drain(cluster, page):
    page.goto("/tokens/")
    page.get_by_label("User", exact=True).fill("adda"), page.get_by_label("Apps").fill("scirpt")
    press(page, "Make the token")
    expect(page.locator(".fault")).to_contain_text(['Did you mean "ada"?', 'Did you mean "script"?'])
    page.get_by_label("User", exact=True).fill("ada"), page.get_by_label("Apps").clear()
    page.get_by_label("Name", exact=True).fill("reloaded")
    press(page, "Make the token")
    expect(page.locator("#secret")).to_be_visible()
    page.reload()
    expect(page.get_by_text("shown only once")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="reloaded")).to_have_count(1)

    page.goto("/workers/")
    page.get_by_label("Deadline for draining a", exact=True).fill("2020-01-01 10:00")
    press(page, "Drain a")
    expect(page.get_by_text("has passed")).to_be_visible()
    assert cluster.api.get("workers/a/")["state"] == "online"


def test_a_refusal_has_a_page_and_logs_no_traceback(cluster, page):
    forged = page.request.post("/queues/default/pause/")
    assert (forged.status, "Go back in your browser" in forged.text()) == (403, True)
    password = cluster.api.post("users/", {"name": "onlooker", "role": "viewer"})["password"]
    with page.context.browser.new_context(base_url=cluster.url) as other:
        other.request.get("/login/")
        form = {"username": "onlooker", "password": password, "csrfmiddlewaretoken": other.cookies()[0]["value"]}
        other.request.post("/login/", form=form)
        assert other.request.get("/users/").status == 403
    assert "Permission denied): /users/" in (log := (cluster.folder / "web.log").read_text())
    assert "Traceback" not in log
