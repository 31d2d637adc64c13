import pytest

from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.commands.placeholders import cwd_of, env_of, ready_of, unfilled
from controlplane.core.parsing import patterns

PARAMETERS = {"text": {"type": "string"}, "files": {"type": "list"}, "tool": {"type": "choice", "choices": ["xz"]}}
PARAMS = {"text": "a.{{tool}}", "files": ["a", 2], "tool": "xz", "job_id": 7}


def app(**fields):
    return AppSpec(command=["true"], **{"parameters": PARAMETERS} | fields)


@pytest.mark.parametrize("name", ["INPUT", "INPUT_PATH", "OUT_DIR", "FILEPATH", "GIT_BRANCH", "NODE_ENV", "RUN_NAME"])
def test_an_ordinary_variable_takes_any_parameter(name):
    spec = app(env={name: "{{text}} {{ job_id }} {{files}} {{{{text}}}} {{.Id}}"})
    assert env_of(spec, PARAMS) == {name: 'a.{{tool}} 7 ["a", 2] {{text}} {{.Id}}'}
    assert unfilled(spec) == []


@pytest.mark.parametrize(
    "name",
    [
        *("PATH", "LD_PRELOAD", "LD_LIBRARY_PATH", "DYLD_INSERT_LIBRARIES", "PYTHONPATH", "PYTHONSTARTUP", "BASH_ENV"),
        *("ENV", "HOME", "IFS", "PS4", "NODE_OPTIONS", "NODE_PATH", "PERL5OPT", "RUBYLIB", "CLASSPATH", "JAVA_HOME"),
        *("JAVA_TOOL_OPTIONS", "GIT_SSH_COMMAND", "GIT_CONFIG_KEY_0", "DJANGO_SETTINGS_MODULE", "CC", "R_PROFILE"),
        *("MULLIGAN_URL", "https_proxy"),
    ],
)
def test_free_text_does_not_reach_a_variable_that_chooses_code(name):
    spec = app(env={name: "{{text}}:{{files}}:{{tool}}:{{job_id}}"})
    assert env_of(spec, PARAMS) == {name: "{{text}}:{{files}}:xz:7"}
    assert [warning.split(" is not")[0] for warning in unfilled(spec) if "Make it a choice" in warning] == [
        f"env.{name}: {{{{text}}}}",
        f"env.{name}: {{{{files}}}}",
    ]


def test_free_text_does_not_choose_the_folder():
    spec = app(cwd="/srv/{{tool}}/{{job_id}}/{{text}}")
    assert cwd_of(spec, PARAMS) == "/srv/xz/7/{{text}}"
    assert "cwd: {{text}} is not filled in" in unfilled(spec)[0]


def test_what_cannot_be_filled_stays_and_is_warned_of():
    parameters = PARAMETERS | {"out": {"type": "string", "default": "{{job_id}}.png {{other}}"}}
    spec = app(env={"A": "{{txet}}"}, requires={"labels": {"has": "{{tool}}"}}, parameters=parameters)
    assert env_of(spec, PARAMS) == {"A": "{{txet}}"}
    typo, label, default = unfilled(spec)
    assert 'Did you mean "text"?' in typo
    assert (label.split(":")[0], default.split(":")[0]) == ("requires.labels.has", "parameters.out.default")


@pytest.mark.parametrize("text", ["a.b", "(x", "a|b", "é \\E[", "$^*"])
def test_a_value_in_the_ready_pattern_matches_only_itself(text):
    pattern = ready_of(app(ready={"output": "^up {{text}}$"}), {"text": text})["output"]
    assert [patterns.occurs(pattern, f"up {said}\n".encode()) for said in (text, "axb", "a")] == [True, False, False]


@pytest.mark.parametrize(("pattern", "text"), [("{{text}}", ""), ("[{{text}}]", ""), ("up {{text}}", "x" * 60_000)])
def test_a_value_cannot_make_the_ready_pattern_invalid(pattern, text):
    assert ready_of(app(ready={"output": pattern}), {"text": text}) == {"output": pattern}
