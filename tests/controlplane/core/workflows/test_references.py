import pytest

from controlplane.core.parsing.errors import BadValue, FieldErrors, Invalid
from controlplane.core.workflows.references import Budget, Renderer, find

VALUE = {"n": 3, "none": None, "list": [{"a": True}, 1e-7], "odd key.x": "odd", "0": "zero", "größe": 1}


def render(value, most=1000, item=None):
    return Renderer(lambda _: VALUE, Budget(most)).render(value, item)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{params.p}}", VALUE),
        ("{{ params.p.n }}", 3),
        ("{{params.p.none}}", None),
        ("{{params.p.list.0.a}}", True),
        ("{{params.p.list[0].a}}", True),
        ("{{params.p.0}}", "zero"),
        ("{{params.p.größe}}", 1),
        ('{{params.p["odd key.x"]}}', "odd"),
        ("{{params.p['odd key.x']}}", "odd"),
        (" {{params.p.n}}", " 3"),
        ("{{params.p.n}}{{params.p.n}}", "33"),
        ('{"a":{{params.p.list.0}}}', '{"a":{"a": true}}'),
        ("{{params.p.list.1}}s", "0.0000001s"),
        ("{{{{params.p}}}} {{.Id}} {{ }} {x}", "{{params.p}} {{.Id}} {{ }} {x}"),
    ],
)
def test_a_reference_alone_keeps_its_type_and_within_text_is_text(text, expected):
    assert render({"x": [text]}) == {"x": [expected]}


@pytest.mark.parametrize(
    ("path", "told"),
    [
        ("params.p.lst", 'params.p has no "lst". Did you mean "list"?'),
        ("params.p.list.2", 'params.p.list is a list of 2 items, which has no "2".'),
        ("params.p.list.-1", 'which has no "-1".'),
        ("params.p.n.x", 'params.p.n is 3, which has no "x".'),
        ("params.p.n.__class__", 'which has no "__class__".'),
    ],
)
def test_a_path_that_leads_nowhere_is_named(path, told):
    with pytest.raises(Invalid) as raised:
        render({"x": f"{{{{{path}}}}}"})
    assert str(raised.value).startswith(f"x: {{{{{path}}}}} leads nowhere: ")
    assert str(raised.value).endswith(told)


@pytest.mark.parametrize(
    "text", ["{{params}}", "{{params.}}", "{{steps.a}}", "{{steps.a.output}}", "{{run.name}}", "{{item|upper}}"]
)
def test_what_looks_like_a_reference_and_is_none_is_refused(text):
    errors = FieldErrors()
    assert list(find({"x": text}, errors)) == []
    assert [error.field for error in errors.found] == ["x"]


def test_rendering_stops_at_its_budget():
    with pytest.raises(BadValue, match="pass 1 KiB"):
        render("{{item}}" * 10**5, 1024, "x" * 100)
