import pytest

from controlplane.cli.items import read_each
from controlplane.core.faults import Invalid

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
        '{"file": "a, é.png", "width": "800"}\r\n\r\n{"file": "b.png"}',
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
