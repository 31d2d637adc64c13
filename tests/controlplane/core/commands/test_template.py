import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.commands.parameters import MAX_BYTES, as_text, size_of
from controlplane.core.commands.template import check_command, check_dashes, read_items, read_task_params, render
from controlplane.core.parsing.errors import Invalid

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
        found = [fault.field for fault in error.errors]
    assert found == refused


def outcome(read):
    try:
        return read()
    except Invalid as error:
        return [(fault.field.removeprefix("0").removeprefix("."), fault.message, fault.code) for fault in error.errors]


SPEC = AppSpec(
    command=["p", "{{other}}{{text}}", "{{files}}", "{{index}}{{note}}", "{{count}}"],
    parameters={
        "text": {"type": "string"},
        "other": {"type": "string", "default": ""},
        "note": {"type": "string", "default": "-"},
        "files": {"type": "list", "default": []},
        "count": {"type": "integer", "default": 1},
    },
)
TEXTS = st.sampled_from(["", "a", "-a", "é" * 20_000])
GIVEN = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(["text", "other", "note"], TEXTS),
        "files": st.lists(TEXTS, max_size=2),
        "count": st.sampled_from([-1, "2", 3, "x"]),
    },
)


@given(GIVEN, GIVEN)
def test_an_item_is_judged_as_the_whole_task_would_be(shared, item):
    whole = outcome(lambda: read_task_params(SPEC, shared | item))
    expected = [{name: whole[name] for name in item}] if isinstance(whole, dict) else whole
    assert outcome(lambda: read_items(SPEC, shared, [item])) == expected


@pytest.mark.parametrize("shared", [{"note": "é" * 10_000}, {"note": "n", "text": "t" * 60_000}])
def test_the_limit_counts_an_item_with_what_it_shares_to_the_byte(shared):
    room = MAX_BYTES - size_of(read_task_params(SPEC, shared | {"text": ""}))
    assert read_items(SPEC, shared, [{"text": "t" * room}]) == [{"text": "t" * room}]
    with pytest.raises(Invalid, match="65,537 bytes"):
        read_items(SPEC, shared, [{"text": "t" * (room + 1)}])


def test_shared_parameters_are_read_once_for_all_items():
    class Counted(list):
        reads = 0

        def __iter__(self):
            self.reads += 1
            return super().__iter__()

    files, items = Counted(["a"]), [{"text": "a"}, {"text": "-a", "other": "b"}, {"Text": "a", "note": "-n"}] * 10
    assert len(read_items(SPEC, {"files": files}, items)) == 30
    assert files.reads == 1


@pytest.mark.parametrize(
    ("number", "text"),
    [(0.00002, "0.00002"), (-1.5e-7, "-0.00000015"), (1e21, "1" + "0" * 21), (1e23, "1" + "0" * 23), (0.1, "0.1")],
)
def test_a_number_is_written_without_an_exponent(number, text):
    assert render(["{{n}}", "{{list}}"], {"n": number, "list": ["1e-5", number, 3]}) == [text, "1e-5", text, "3"]
    assert as_text(["1e-5", number, 3]) == f'["1e-5", {text}, 3]'


def test_a_list_keeps_its_exponents_if_it_would_grow_too_long_to_pass():
    assert render(["{{list}}"], {"list": [1e-300] * 1000}) == ["1e-300"] * 1000
