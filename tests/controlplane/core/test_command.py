import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.core.command import check_command, check_dashes, render
from controlplane.core.faults import Invalid

PARAMETERS = {
    "text": {"type": "string"},
    "other": {"type": "string"},
    "flag": {"type": "string", "allow_dash": True},
    "files": {"type": "list"},
    "count": {"type": "integer"},
    "tool": {"type": "choice", "choices": ["gzip", "xz"]},
}


@given(st.text() | st.sampled_from(["{{other}}", "a b", "$(id)", "\\1", "{{{{text}}}}"]))
def test_a_value_never_splits_and_is_never_expanded_again(value):
    assert render(["p", "{{text}}", "--x={{ text }}"], {"text": value, "other": "no"}) == ["p", value, f"--x={value}"]


def test_a_list_that_stands_alone_becomes_several_arguments():
    assert render(["p", "{{files}}", "{{none}}", "{{on}}"], {"files": ["a b", 2], "none": [], "on": True}) == [
        *("p", "a b", "2", "true")
    ]


def test_braces_that_are_not_placeholders_stay():
    command = ["docker", "--format", "{{.Id}}", "{{{{name}}}}", '{"a":{"b":{{count}}}}']
    check_command(command, PARAMETERS)
    assert render(command, {"count": 1}) == ["docker", "--format", "{{.Id}}", "{{name}}", '{"a":{"b":1}}']


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (["{{text}}"], "Make it a choice"),
        (["/opt/{{text}}/run"], "Make it a choice"),
        (["{{files}}"], "Make it a choice"),
        (["sh", "-c", "echo {{text}}"], '"$1'),
        (["/bin/bash", "-ec", "echo {{text}}"], '"$1'),
        (["bash", "-o", "pipefail", "-c", "-e", "--", "echo {{text}}"], '"$1'),
        (["bash", "-euo", "pipefail", "-c", "echo {{text}}"], '"$1'),
        (["timeout", "5", "env", "A=1", "sh", "-c", "{{files}}"], '"$1'),
        (["p", "--in={{files}}"], "must stand alone"),
        (["p", "{{txet}}"], 'Did you mean "text"?'),
    ],
)
def test_unsafe_templates_are_refused_with_the_safe_form(command, advice):
    with pytest.raises(Invalid) as refusal:
        check_command(command, PARAMETERS)
    assert advice in str(refusal.value).replace("\\", "")


@pytest.mark.parametrize(
    ("command", "rendered"),
    [
        (["{{tool}}", "{{text}}"], ["xz", "x"]),
        (["sh", "-c", 'echo "$1" {{count}}', "sh", "{{text}}"], ["sh", "-c", 'echo "$1" 1', "sh", "x"]),
        (["bash", "script.sh", "-c", "{{text}}"], ["bash", "script.sh", "-c", "x"]),
    ],
)
def test_safe_templates_are_accepted(command, rendered):
    check_command(command, PARAMETERS)
    assert render(command, {"tool": "xz", "text": "x", "count": 1}) == rendered


@pytest.mark.parametrize(
    ("argument", "params", "refused"),
    [
        ("{{text}}", {"text": "-rf"}, ["text"]),
        ("{{text}}.png", {"text": "-x"}, ["text"]),
        ("{{other}}{{text}}", {"other": "", "text": "-x"}, ["text"]),
        ("{{files}}", {"files": ["ok", "--bad"]}, ["files"]),
        ("{{other}}{{text}}", {"other": "a", "text": "-x"}, []),
        ("--name={{text}}", {"text": "-x"}, []),
        ("{{flag}}", {"flag": "-v"}, []),
        ("{{count}}", {"count": -1}, []),
    ],
)
def test_free_text_may_not_begin_an_argument_with_a_dash(argument, params, refused):
    try:
        check_dashes(["p", argument], PARAMETERS, params)
        found = []
    except Invalid as error:
        found = [fault.field for fault in error.faults]
    assert found == refused
