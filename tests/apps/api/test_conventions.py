import base64
import re

import pytest
from django.core.management import call_command
from drf_spectacular.generators import SchemaGenerator


def test_the_schema_is_valid_and_has_no_guesses(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yml")
    assert "scheduling_backoff.interval" in (tmp_path / "schema.yml").read_text()


def test_every_route_answers_options(client, sign_in):
    sign_in("admin")
    schema = SchemaGenerator().get_schema(public=True)
    statuses = {path: client.options(re.sub("{.*?}", "1", path)).status_code for path in schema["paths"]}
    assert set(statuses.values()) == {200}, statuses


def test_no_answer_promises_an_address_that_may_be_empty():
    parts = SchemaGenerator().get_schema(public=True)["components"]["schemas"]
    assert "format" not in parts["User"]["properties"]["email"]


@pytest.mark.parametrize("route", ["jobs/", "failures/", "usage/", "suggestions/"])
def test_the_schema_has_the_warnings_of_an_empty_answer(api, route):
    schema = SchemaGenerator().get_schema(public=True)
    answer = schema["paths"][f"/api/v1/{route}"]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
    fields = schema["components"]["schemas"][answer["$ref"].rpartition("/")[2]]["properties"]
    assert "warnings" in (found := api.get(f"{route}?queue=nope"))
    assert found.keys() <= fields.keys()


def test_the_trailing_slash_is_optional_for_every_method(api):
    job = api.post("jobs", {"app": "hello"})["id"]
    assert api.patch(f"jobs/{job}", {"priority": 2})["priority"] == api.get(f"jobs/{job}")["priority"] == 2


def test_a_body_that_curl_labels_as_a_form_is_read_as_json(api):
    response = api.client.post("/api/v1/jobs/", '{"app": "hello"}', "application/x-www-form-urlencoded")
    assert response.status_code == 201


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_as_windows_saves_it_reads_the_same(api, encoding):
    assert api.post("jobs/", '{\r\n"app": "hello", "name": "é"\r\n}\r\n'.encode(encoding))["name"] == "é"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"app": "hello",}', 400, "line 1, column"),
        (b'{"app": "a", "app": "b"}', 400, '"app" twice'),
        (b'{"app": "caf\xe9"}', 400, "byte 12 is not UTF-8"),
        (b"[" * 33 + b"]" * 33, 400, "32 levels"),
        (b"[" * 100_000, 400, "32 levels"),
        (b"9" * 5000, 400, "too many digits"),
        (b"[]", 400, "not a JSON object"),
        (b"null", 400, "not a JSON object"),
        (b"", 400, "app: This field is required"),
        (b" " * (10 * 2**20 + 1), 413, "10 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body_is_refused_with_its_cause(api, body, status, cause):
    assert cause in api.refused(status, "POST", "jobs/", body)


def test_lists_are_paged_by_cursor(api):
    ids = api.submit_many(5)
    first = api.get("jobs/?page_size=3")
    second = api.client.get(first["next"]).json()
    assert [job["id"] for job in first["results"] + second["results"]] == ids[::-1]
    assert (first["previous"], second["next"]) == (None, None)
    assert "1,000 or less" in api.faults("GET", "jobs/?page_size=1001")["page_size"]


@pytest.mark.parametrize(("route", "position"), [("jobs", "abc"), ("jobs", "9" * 30), ("apps", "%00")])
def test_a_forged_cursor_is_refused(api, route, position):
    cursor = base64.b64encode(f"p={position}".encode()).decode()
    assert "cursor" in api.refused(404, "GET", f"{route}/?cursor={cursor}")


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("job/", 'Did you mean "jobs"?'),
        ("jobs/99999/", "There is no job 99999."),
        ("jobs/" + "9" * 30, "no route"),
        ("apps/a%00b/", "There is no app"),
        ("policies/queue:nope/", 'There is no queue "nope".'),
        ("notifications/7/", "There is no notification 7."),
        ("webhooks/7/", "There is no webhook 7."),
        ("policies/default/", "Use global, queue:NAME"),
    ],
)
def test_what_is_not_found_is_named(api, path, said):
    assert said in api.refused(404, "GET", path)


def test_the_probes_are_public(client, db):
    assert client.get("/healthz").json() == {"status": "ok"}
    assert client.get("/readyz").json() == {"status": "ok", "database": True, "scheduler": False}


def test_an_unknown_route_with_a_line_break_gets_json_too(api):
    assert "There is no route" in api.refused(404, "GET", "jobs/a%0Ab/")
