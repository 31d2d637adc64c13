import json

import pytest

from controlplane.cli.arguments import read_params
from controlplane.cli.columns import Columns
from controlplane.cli.documents import Document, write
from controlplane.cli.items import read_each
from controlplane.cli.yaml_values import doubts, typed_configuration
from controlplane.core.parsing.errors import Invalid

DECLARED = {"opts": {"type": "object"}, "label": {"type": "string", "default": ""}}


def exactly(value):
    """In Python, 1, 1.0 and True are equal."""
    return json.dumps(value, sort_keys=True)


@pytest.mark.parametrize(
    ("pair", "value"),
    [
        *[(f"x={text}", text) for text in ("a.png", "", "01234", "1.10", "1e5", "+49", "-0", "nan", "1e-999", "no")],
        *[(f"x={text}", json.loads(text)) for text in ("3", "-3", "1.0", "1e-3", "null", '"3"', '{"a": [1.10]}')],
        ("x=0.00001", 1e-5),
        ("x=False", False),
        ("x:text=12345", "12345"),
        ("x:text=[draft]", "[draft]"),
        ("x:number=1.10", 1.1),
        ("x:json=1e5", 100000.0),
    ],
)
def test_text_becomes_a_value_only_if_nothing_is_lost(pair, value):
    assert exactly(read_params([pair], "", lambda: Columns(None))) == exactly({"x": value})


def test_a_number_that_stays_text_is_pointed_out(capsys):
    read_params(["version=1.10", "file=a.png"], "", lambda: Columns(None))
    assert capsys.readouterr().err == (
        'mulligan: version: "1.10" is passed as text. To choose, give version:text=1.10 or version:number=1.10.\n'
    )


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        (["x={a:1}"], "single quotes"),
        (["x=[NaN]"], "not a finite number"),
        (["x:int=1"], "x:number="),
        (["x:=1"], "x:json="),
        (["x:number=many"], "not a number"),
        (["x=1", "x:text=1"], "given twice"),
    ],
)
def test_a_bad_pair_is_refused_with_the_fix(pairs, cause):
    with pytest.raises(Invalid, match=cause):
        read_params(pairs, "", lambda: Columns(None))


def test_a_declared_type_is_left_to_the_server():
    found = read_params(["opts=[1]", "label=[draft", "other=1.5"], "", lambda: Columns(DECLARED))
    assert found == {"opts": [1], "label": "[draft", "other": "1.5"}


@pytest.fixture
def read(tmp_path):
    def read_text(text, parameters=None, name="items"):
        (tmp_path / name).write_text(text)
        return read_each(str(tmp_path / name), Columns(parameters))

    return read_text


def test_a_column_has_one_type(read, capsys):
    rows = read('zip,N,ok,opts,id:text,price:number\n01234,1,TRUE,"{""a"": 1}",7,1.10\n12345,2.5,false,,8,"2,000.5"\n')
    assert exactly(rows) == exactly(
        [
            {"zip": "01234", "N": 1, "ok": True, "opts": {"a": 1}, "id": "7", "price": 1.1},
            {"zip": "12345", "N": 2.5, "ok": False, "id": "8", "price": 2000.5},
        ]
    )
    [warning] = capsys.readouterr().err.splitlines()
    assert 'Column zip is passed as text, because line 2 has "01234"' in warning


def test_a_point_that_may_part_thousands_is_pointed_out(read, capsys):
    assert read("n;rate\n1.234;1.234\n5;0.5\n") == [{"n": 1.234, "rate": 1.234}, {"n": 5, "rate": 0.5}]
    [warning] = capsys.readouterr().err.splitlines()
    assert 'Line 2: n: "1.234" could be 1234.' in warning


@pytest.mark.parametrize(
    ("text", "parameters", "cause"),
    [
        ("a.png\nb.png\n", None, 'Line 1: "a.png" names no argument'),
        ("Photos\nsource;width\na.png;1\n", None, "seems to be a title"),
        ("n,n:text\n1,2\n", None, "Two columns are named n"),
        ("n:number\n1\nmany\n", None, 'Line 3: n: "many" is not a number'),
        ("opts\n{a}\n", DECLARED, "Line 2: opts: Not valid JSON at character 2"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(read, text, parameters, cause):
    with pytest.raises(Invalid, match=cause):
        read(text, parameters)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'Opts,label\n"{""a"": true}",1.5\nnull,\n01,\n'),
        ("a.jsonl", '{"Opts": {"a": true}, "label": "1.5"}\n{"Opts": null, "label": null}\n{"Opts": "01"}'),
        ("a.YAML", "- {Opts: {a: true}, label: 1.5}\n- Opts: null\n  label:\n- Opts: 01\n"),
    ],
)
def test_an_object_reads_the_same_in_each_format(read, name, text):
    expected = [{"Opts": {"a": True}, "label": "1.5"}, {"Opts": None}, {"Opts": "01"}]
    assert exactly(read(text, DECLARED, name)) == exactly(expected)


def test_yaml_is_typed_only_where_the_server_has_no_type():
    text = """
    apps:
      - {name: any, function: "a:f"}
      - {name: b, parameters: {opts: {type: object, default: &both {v: 0.5}}, label: {default: 0.5}}, env: *both}
    schedules:
      - job: {app: any, params: {a: true, b: "true", c: 1.10}, driver: {app: stored, params: {opts: 0.5, label: 0.5}}}
      - job: {app: b, array: {items: [{opts: false, label: false}]}}
    """
    typed = typed_configuration(Document(text).content, {"stored": {"parameters": DECLARED}}.get)
    app, (first, second) = typed["apps"][1], [schedule["job"] for schedule in typed["schedules"]]
    assert [parameter["default"] for parameter in app["parameters"].values()] == [{"v": 0.5}, "0.5"]
    assert app["env"] == {"v": "0.5"}
    assert first["params"] == {"a": True, "b": "true", "c": "1.10"}
    assert first["driver"]["params"] == {"opts": 0.5, "label": "0.5"}
    assert second["array"]["items"] == [{"opts": False, "label": "false"}]


def test_a_number_that_reaches_a_function_as_text_is_pointed_out():
    text = """
    apps:
      - {name: any, function: "a:f"}
      - {name: b, function: "a:f", parameters: {n: {type: number}}}
    workflows:
      - steps:
          - {app: any, each: [0.10, 0.25, "0.50"], params: {p: "{{item}}", q: 1.50}, policy: {backoff.base: 0.50}}
          - {app: b, each: [0.10], params: {n: "{{item}}"}}
          - {app: b, params: {n: 0.50}}
    schedules:
      - job: {app: any, params: {price: 19.90, city: Oslo}}
    """
    found = [doubt.field for doubt in doubts(typed_configuration(Document(text).content, {}.get))]
    assert found == ["workflows.0.steps.0.each.0", "workflows.0.steps.0.params.q", "schedules.0.job.params.price"]


def test_any_value_survives_an_export():
    texts = ["1e-3", "true", "null", "", "1.0", "7", "no", "~", "{}"]
    value = {"<<": {"1": texts}, "numbers": [1.0, 1e-7, 1e22, 10**30, -0.5], "x": 1e-7, "null": None, "on": False}
    content = {"apps": [{"name": "a", "parameters": {"it": {"type": "object", "default": value}}}]}
    assert exactly(typed_configuration(Document(write(content)).content, {}.get)) == exactly(content)
