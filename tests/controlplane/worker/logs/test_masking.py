import json

import pytest

from controlplane.wire.messages import RESULT_IGNORED

pytestmark = pytest.mark.slow

AWKWARD = 'pä"ss/\\word\nline'
LONG = "0123456789" * 8 + "x"


@pytest.fixture
def leave(run, tmp_path, monkeypatch):
    def leave_result(secret, content):
        monkeypatch.setenv("KEY", secret)
        (tmp_path / "r").write_text(content)
        return run('cp r "$MULLIGAN_RESULT_FILE"', pass_env=["KEY"])

    return leave_result


@pytest.mark.parametrize(
    ("secret", "written", "stored"),
    [
        ("hunter2", '{"a": [{"hunter2": "is hunter2."}], "n": 2}', {"a": [{"***": "is ***."}], "n": 2}),
        ("hunter2", '"\\u0068unter2"', "***"),
        ("hunter2\n", '"hunter2"', "***"),
        ("hunter2", '{"hunter2": 1, "***": 2}', {"*** (2)": 1, "***": 2}),
        (AWKWARD, json.dumps([AWKWARD, json.dumps({"k": AWKWARD})]), ["***", '{"k": "***"}']),
        ("a\\nb", '"a\\nb"', "***"),
        ("4711", "[4711, 47110, true]", ["***", 47110, True]),
        ('{"key": "k"}', '{"used": {"key":"k"}}', {"used": "***"}),
        ("", '"text"', "text"),
    ],
)
def test_a_secret_is_masked_in_the_result(leave, secret, written, stored):
    assert json.loads(leave(secret, written).result) == stored


@pytest.mark.parametrize("secret", ["hunter2", AWKWARD, LONG, "result"])
@pytest.mark.parametrize("shape", ["{KEY: NaN}", "{KEY: 1, KEY: 2}"])
def test_a_secret_is_masked_in_the_reason_why_a_result_is_ignored(leave, secret, shape):
    detail = leave(secret, shape.replace("KEY", json.dumps(secret))).detail
    assert detail.startswith(RESULT_IGNORED)
    assert "***" in detail
    assert secret[:2] not in detail.removeprefix(RESULT_IGNORED).split("***")[0]


def test_a_secret_is_masked_in_a_launch_error(run, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2")
    assert run(["hunter2"], pass_env=["KEY"]).detail.startswith('There is no program "***"')
