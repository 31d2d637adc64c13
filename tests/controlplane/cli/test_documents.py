import re

import pytest

from controlplane.cli.documents import Document
from controlplane.cli.files import text_of
from controlplane.core.parsing.errors import BadValue

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(30))


def test_anchors_and_merges_work():
    text = "---\r\nbase: &base {a: 1, b: 2}  # shared\r\nown:\r\n  <<: *base\r\n  b: 03\r\n---\r\n"
    assert Document(text).content["own"] == {"a": 1, "b": "03"}


def test_json_has_lines_too():
    assert Document('// ours\n{\n\t"apps": [\n\t\t{"name": "a"}\n\t]\n}').locate("apps.0.command")[0] == 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BOMB, "larger than 10 MiB"),
        ("a: " + "[" * 40 + "]" * 40, "nested more than 32"),
        ("a: " + "[" * 100_000, "Line 1: "),
        ("a: 1\nb: 2\na: 3", 'Line 3: "a" is given twice'),
        ("a:\n  - [x, {{name}}]", "Line 2: A name must be plain text. A placeholder needs quotes"),
        ("a:\n  day: {{params.day}}", 'needs quotes, as in "{{params.day}}"'),
        ("a:\n  b: {file: in-{{item}}.csv}", "A value with {{...}} in it needs quotes"),
        ("a:\n  - cron: */5 * * * *", "begins with * needs quotes"),
        ("a:\n\t- x", "Line 2: Not valid YAML"),
        ("a:\n  - b:\N{NO-BREAK SPACE}1\n    c: 2", "no-break space"),
        ("a: &a [*a]", "no anchor"),
        ("a: !!python/object:x {}", "not supported"),
        ("a: 1\n---\nb: 2", "Line 3: A second document"),
        ("# nothing", "It must hold"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_document_is_refused_with_its_line(text, cause):
    with pytest.raises(BadValue, match=re.escape(cause)):
        Document(text)


def test_a_document_that_was_copied_from_markdown_keeps_its_lines(tmp_path):
    (tmp_path / "copied").write_bytes(b"\r\n```yaml\r\nqueues: []\r\n```\r\n")
    with text_of(str(tmp_path / "copied")) as text:
        document = Document(text)
    assert (document.content, document.locate("queues")) == ({"queues": []}, (3, "queues"))
