import json

import pytest

from controlplane.cli.columns import Columns
from controlplane.cli.items import read_each
from controlplane.core.parsing.errors import Invalid

ROWS = [{"file": "a, é.png", "width": "800"}, {"file": "b.png"}]


@pytest.fixture
def read(tmp_path):
    def read_bytes(content):
        (tmp_path / "items").write_bytes(content)
        return read_each(str(tmp_path / "items"))

    return read_bytes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        'file,width\n"a, é.png",800\nb.png,\n',
        '\r\nfile, width,\r\n"a, é.png", 800,\r\n,,\r\nb.png',
        '#photos\nfile,width\n# say "hi\n"a, é.png",800\n\n#\nb.png,\n',
        '# photos\n{"file": "a, é.png", "width": "800"}\n#{"file": "x"}\n{"file": "b.png"}',
        "sep=;\nfile;width\na, é.png;800\nb.png;\n",
        "file\twidth\ra, é.png\t800\rb.png\t\r",
        '```csv\nfile,width\n"a, é.png",800\nb.png,\n```\n',
        '{"file": "a, é.png", "width": "800"}\n{"file": "b.png", "width": null}',
        '{"file": "a, é.png", "width": "800"}\r\n\r\n{"file": "b.png"}',
        '{\n  "file": "a, é.png",\n  "width": "800"\n}\n{\r\n  "file": "b.png"\r\n}',
        ' [{"file": "a, é.png", "width": "800"},\n {"file": "b.png"}]',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, text, encoding):
    assert read(text.encode(encoding)) == ROWS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"a": 1}\n{"a": }', "Line 2: Not valid JSON at column 7"),
        (b'{"a": 1}\n[]', "Line 2: [] is not an object"),
        (b'{"a": 1}\n{\n  "a": 1', "Line 2: Not valid JSON"),
        (b"a,b\n1,2,3", 'Line 2: "3" is in no named column'),
        (b'a\n"x\n# y"\n#ff0000', 'Line 4: "#ff0000" could be a comment or a row'),
        (b'a\n1\n"open\n2', "Line 3: unexpected end of data"),
        (b"a,a\n1,2", "Two columns are named a"),
        (b"a\ncaf\xe9", "Line 2 is not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(read, content, cause):
    with pytest.raises(Invalid) as raised:
        read(content)
    assert cause in str(raised.value)


PARAMETERS = {
    "file": {"type": "string"},
    "width": {"type": "integer", "default": 1},
    "rate": {"type": "number", "default": 1},
}


@pytest.fixture
def read_for_app(tmp_path, capsys):
    def read_text(text, parameters=PARAMETERS, given=()):
        (tmp_path / "items").write_text(text)
        return read_each(str(tmp_path / "items"), Columns(parameters, given)), capsys.readouterr().err

    return read_text


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ('file,width\n"a, é.png",800\nb.png,\n', ""),
        ("Photos, by width\n\nfile;width\na, é.png;800\nb.png;\n", "Line 3 is the header"),
        ('"Photos";;\nMade by "me;;\n;;\nfile;width;\na, é.png;800;\nb.png;;\n', "Line 4 is the header"),
        (',file,Notes,width,Notes\n0,"a, é.png",x,800,y\n1,b.png,,\n', 'a column with no name, "Notes"'),
        ('file,file size,width\n"a, é.png",3,800\nb.png,4,\n', '"file size"'),
        ('{"file": "a, é.png", "width": "800", "id": 1}\n{"file": "b.png", "by": {}}', '"id", "by"'),
        ('[{"file": "a, é.png", "width": "800", "id": 1}, "b.png"]', '"id"'),
    ],
)
def test_what_the_app_has_no_use_for_is_left_out_with_a_warning(read_for_app, text, warning):
    items, said = read_for_app(text)
    assert (items, warning in said, bool(said)) == (ROWS, True, bool(warning))


@pytest.mark.parametrize(
    "files",
    [
        ["a, b.png", "c d.png", 'say "hi"', "x;y"],
        ["Smith, John", "Doe, Jane"],
        ["a,b", "c,d"],
        ["file1", "file2"],
        ["file_a", "file_b"],
        ["007"],
        ["name", "age", "town"],
    ],
)
def test_each_line_of_a_plain_list_is_one_value(read_for_app, files):
    expected = [{"file": file} for file in files]
    assert read_for_app("# mine\n" + "\r\n\r\n".join(files))[0] == expected
    assert read_for_app("\n".join('"' + file.replace('"', '""') + '"' for file in files))[0] == expected
    assert read_for_app(json.dumps(files))[0] == expected


@pytest.mark.parametrize("text", ['"a, b",\nc,\n', "sep=;\na, b;\nc;", '// mine\n["a, b",\n# too\n"c"]'])
def test_a_list_reads_the_same_as_csv_or_with_comments(read_for_app, text):
    assert read_for_app(text)[0] == [{"file": "a, b"}, {"file": "c"}]


def test_a_plain_list_is_for_the_parameter_that_is_still_missing(read_for_app):
    two = {"a": {"type": "string"}, "b": {"type": "string"}}
    assert read_for_app("x\ny", two, given=["a"])[0] == [{"b": "x"}, {"b": "y"}]
    with pytest.raises(Invalid, match="exactly one required parameter"):
        read_for_app("x\ny", two)


@pytest.mark.parametrize(
    ("text", "rates"),
    [
        ("file;rate\n2,5;2,5\n2,5;-1,250\n2,5;1.234,5\n2,5;2,0E-05", ["2.5", "-1.250", "1234.5", "2.0E-05"]),
        ("file;rate\n2,5;0,125\n2,5;2.5", ["0.125", "2.5"]),
        ('file,rate\n"2,5","2,5"', ["2.5"]),
        ('rate,file\n"1,234.5"\n12\u00a0000\n\u22123.5', ["1234.5", "12000", "-3.5"]),
        ("rate\n2,5\n3", ["2.5", "3"]),
    ],
)
def test_a_decimal_comma_is_read_in_numbers_only(read_for_app, text, rates):
    items, said = read_for_app(text)
    assert ([item["rate"] for item in items], said) == (rates, "")
    assert {item.get("file", "2,5") for item in items} == {"2,5"}


def test_a_row_of_totals_is_warned_of(read_for_app):
    items, said = read_for_app("file;width\na;1\nb;2\nTotal;3")
    assert (len(items), 'Line 4 says "Total"' in said) == (3, True)


def test_a_point_that_may_group_thousands_is_warned_of(read_for_app):
    items, said = read_for_app("rate;file\n1.250;a")
    assert (items, "could be 1250 or 1.25." in said) == ([{"rate": "1.250", "file": "a"}], True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,widht\na,1", 'Line 1: "widht" is not a parameter. Did you mean "width"?'),
        ("Title\nfile,Width (px)\na,1", 'Line 2: "Width (px)" is not a parameter'),
        ('{"file": "a", "width": 1}\n{"file": "a", "widths": 1}', 'Line 2: "widths" is not a parameter'),
        ('[{"file": "a", "rat": 1}]', 'Item 1: "rat" is not a parameter'),
        ('{"colour": "red"}', 'None of ["colour"] is a parameter'),
        ("fiel\na.png", 'Line 1: "fiel" is not a parameter. Did you mean "file"?'),
        ("Photos\n\nFile name\na.png", 'Line 3: "File name" is not a parameter'),
        ("filename\na.png\nb.png", 'Line 1: "filename" names no parameter'),
        ("URL\nhttps://example.com/a", "If the line is a value, put the line file above it."),
        ("path,notes\na.png,x", 'Line 1: "path,notes" names no parameter'),
        ("bin\ndata\nfile\ntests", 'Line 3: "file" could be a header below a title, or a value'),
        ('"a, b",x\nc,y', "Line 1: It has several columns"),
        ('Photos\n{"file": "a"}', "Line 2 is JSON, but line 1 is not"),
        ("#,file\n1,a.png", 'Line 1: "#,file" is a comment'),
        ("file,width\na,2.500", "Write a whole number in digits alone, such as 2500"),
        ("a.png\n#b.png", 'Line 2: "#b.png" could be a comment'),
        ("file;rate\na;1,250", 'Line 2: rate: "1,250" could be 1250 or 1.25.'),
        ("file;rate\na;2,5\nb;1.250", 'Line 3: rate: "1.250" could be 1250 or 1.25.'),
        ("file;rate;width\na;2,5;1,000", 'Line 2: width: "1,000" could be 1000'),
    ],
)
def test_what_could_be_misread_is_refused(read_for_app, text, cause):
    with pytest.raises(Invalid) as raised:
        read_for_app(text)
    assert cause in str(raised.value)
