"""Fields that hold several values, typed as people do."""

from random import Random

import pytest

from apps.dashboard.forms import splitting
from controlplane.core.parsing.errors import BadValue
from tests.support.forms import Form
from tests.support.generated import text


@pytest.mark.parametrize(
    ("typed", "variables"),
    [
        ('OPTS={"a": 1}\nRE=^\\d+$\nWIN=C:\\temp\\new', {"OPTS": '{"a": 1}', "RE": "^\\d+$", "WIN": "C:\\temp\\new"}),
        ("# why\nexport A=1 \n\n  B = good day\nC=", {"A": "1", "B": "good day", "C": ""}),
        ("DB='host=db user=me'\nKEY=\"a\nb\"\nWHO=it's", {"DB": "host=db user=me", "KEY": "a\nb", "WHO": "it's"}),
        ("ATTRIBUTES=a=1,b=2\nCOLOUR=#fff", {"ATTRIBUTES": "a=1,b=2", "COLOUR": "#fff"}),
        ("A=\t'x'\nB='C:\\new'", {"A": "x", "B": "C:\\new"}),
    ],
)
def test_variables_keep_their_values(typed, variables):
    assert splitting.read_variables(typed) == variables


@pytest.mark.parametrize("typed", ["a=1 b='x y'", "a=1, b='x y',", 'a=1  b="x y"', "a='1',b='x y'"])
def test_pairs_have_spaces_or_commas_between(typed):
    assert splitting.read_pairs(typed) == {"a": "1", "b": "x y"}


def test_a_pair_s_value_may_be_a_list():
    assert splitting.read_pairs('a=["x","y"] b=x,y c=') == {"a": '["x","y"]', "b": "x,y", "c": ""}


@pytest.mark.parametrize(
    ("reader", "typed", "said"),
    [
        (splitting.read_variables, "DB=host=db user=me", "where the value of DB ends"),
        (splitting.read_variables, "A=1, B=2", "where the value of A ends"),
        (splitting.read_variables, "A=1 # why", "where the value of A ends"),
        (splitting.read_variables, "A='1' B=2", "one on each line"),
        (splitting.read_variables, "A='open\nB=2", "cannot be read"),
        (splitting.read_variables, "A=1\nA=2", "A is given twice"),
        (splitting.read_variables, "A=\u201cb\u201d", "curly quote"),
        (splitting.read_variables, "M=1 N = 2", "where the value of M ends"),
        (splitting.read_variables, 'KEY="a\\nb"', "may mean a line break"),
        (splitting.read_pairs, "ou=dc=a,dc=b", "where the value of ou ends"),
        (splitting.read_pairs, "a=1 a=3", "a is given twice"),
        (splitting.read_pairs, "a=x y", '"y" cannot be read'),
        (splitting.read_tags, '"a, b', "must end with one"),
        (splitting.read_command, "echo one\necho two", "second line"),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused(reader, typed, said):
    with pytest.raises(BadValue, match=said):
        reader(typed)


def test_what_is_written_is_read_back():
    random = Random(1)
    for _ in range(2000):
        pairs = {"A": text(random), "B": text(random)}
        assert splitting.read_pairs(splitting.write_pairs(pairs)) == pairs
        assert splitting.read_variables(splitting.write_pairs(pairs, "\n")) == pairs
        assert splitting.read_paths(splitting.write_paths(pairs.values())) == [*pairs.values()]
        tags = [f"a{value}z" for value in pairs.values()]
        assert splitting.read_tags(splitting.write_tags(tags)) == tags


def test_a_very_long_text_is_refused(sign_in):
    form = Form(sign_in("submitter"), "/apps/hello/submit/").held({"policy": f"a='{'x' * 5_000_000}'"})
    assert "The limit is 100,000" in form.errors["policy"]


def test_commas_are_no_part_of_a_label_a_mount_or_a_tag(api, sign_in):
    browser = sign_in("admin")
    Form(browser, "/apps/hello/edit/").saved({"labels": "gpu=a100, zone=eu", "mounts": "/data/a, /data/b:rw"})
    app = api.get("apps/hello/")
    assert (app["requires"]["labels"], app["mounts"]) == ({"gpu": "a100", "zone": "eu"}, ["/data/a", "/data/b:rw"])
    made = api.post("notifications/", {"url": "http://127.0.0.1:9/", "enabled": False, "tags": ["a,b"]})["id"]
    Form(browser, f"/notifications/{made}/edit/").saved({"tags": "urgent, at night"})
    assert api.get(f"notifications/{made}/")["tags"] == ["urgent", "at night"]
