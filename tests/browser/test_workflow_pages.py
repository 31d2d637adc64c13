from playwright.sync_api import expect

DEFINITION = """\
name: greet
parameters:
  who: {type: string}
steps:
  - {name: first, app: script, params: {script: "echo {{params.who}}"}}
  - {name: second, app: greeter, after: [frist]}
  - {name: alert, app: script, params: {script: "true"}, after: [{step: second, on: failure}]}
"""


def test_writing_a_workflow_and_finishing_its_failed_run_with_one_click_after_a_fix(cluster, page):
    cluster.api.post("apps/", {"name": "greeter", "command": ["sh", "-c", "echo no greeting >&2; exit 1"]})
    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_role("link", name="Workflows").click()
    page.get_by_role("link", name="Make a workflow").click()
    page.get_by_label("Definition").fill(DEFINITION)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text('Did you mean "first"?')
    page.get_by_role("button", name="Line 6").click()
    page.keyboard.insert_text("  - {name: second, app: greeter, after: [first]}")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".graph")).to_contain_text("on failure")

    page.get_by_role("link", name="Start a run").click()
    page.get_by_label("who").fill("ada")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("failed")
    expect(page.locator(".reason")).to_contain_text("Step second failed.")
    expect(page.locator(".reason")).to_contain_text("no greeting")
    first = page.locator("#box-first").get_attribute("href")
    page.evaluate("document.getElementById('drawing').scrollLeft = 33")

    cluster.api.patch("apps/greeter/", {"command": ["true"]})
    expect(page.locator("#changed")).to_contain_text("App greeter has changed.")
    assert page.evaluate("document.getElementById('drawing').scrollLeft") == 33
    page.get_by_role("button", name="Retry with the latest version").click()
    expect(page.locator("h1")).to_contain_text("succeeded")
    expect(page.locator("#box-first")).to_have_attribute("href", first)
    page.locator("#box-second").press("Enter")
    expect(page.locator("#command")).to_have_text("true")
    page.locator("#run").click()
    page.get_by_role("link", name="Run again").click()
    expect(page.get_by_label("who")).to_have_value("ada")
