import random
import uuid

import pytest

from controlplane.core.failures.causes import draft_rule, error_line
from controlplane.core.failures.masking import masked
from controlplane.core.parsing import patterns
from controlplane.core.policy.rules import read_rules


def messages(draws):
    name, number = f"{draws.getrandbits(32):08x}", draws.randint(-5, 10**6)
    path = "/".join(draws.choice(["data", "tmp", "Shards", name]) for _ in range(draws.randint(1, 4)))
    day = draws.choice(["Mon Jan  1", "Fri Dec 25"])
    return [
        f"2030-01-{draws.randint(1, 28):02}T08:{draws.randint(0, 59):02}:00.123Z "
        f"request {uuid.UUID(int=draws.getrandbits(128))} timed out after {number / 7}s",
        f"FileNotFoundError: [Errno 2] No such file or directory: '/{path}/part-{number}.csv'",
        f"[{day} 10:00:00 2030] user {name} <u{name[:2]}@example.org> "
        f"refused by 10.0.{number % 256}.7:5432 (db-{number})",
        f"cannot parse {draws.choice(['sales', 'stock_eu'])}.csv at C:\\{path}, 0x{name}",
    ]


def test_what_differs_from_run_to_run_is_masked_and_nothing_else():
    draws = random.Random(1)
    assert [
        {masked(line) for line in lines} for lines in zip(*(messages(draws) for _ in range(3000)), strict=True)
    ] == [
        {"<n> request <n> timed out after <n>"},
        {"FileNotFoundError: [Errno <n>] No such file or directory: '<path>'"},
        {"[<n>] user <n> <<n>> refused by <n> (<n>)"},
        {"cannot parse <path> at <path>, <n>"},
    ]


@pytest.mark.parametrize("line", ["KeyError: 'west'", "java.io.IOException: disk full", "requests.exceptions.Timeout"])
def test_a_line_with_nothing_to_mask_stays(line):
    assert masked(line) == line


@pytest.mark.parametrize(
    ("stdout", "stderr", "line"),
    [
        (b"working\n", b'Traceback:\n  File "a.py", line 1\nKeyError: 3\n\n', "KeyError: 3"),
        (b"", b"java.io.IOException: full\n\tat a.B.c(B.java:1)\n\t... 3 more\n", "java.io.IOException: full"),
        (b"", b"Error: boom\n    at x (a.js:1:1) {\n  code: 1\n}\n\nNode.js v20.1.0\n", "Error: boom"),
        (b"", b"panic: nil map\n\ngoroutine 1 [running]:\nmain.main()\n\t/a.go:3\nexit status 2\n", "panic: nil map"),
        (b"10%\r99%\r\x1b[31mfatal: no\x1b[0m\r\n", b" \n", "fatal: no"),
        (b"", b"", ""),
        (b"FATAL: disk full\n", b"lib.py:3: DeprecationWarning: use g\n  f()\n", "FATAL: disk full"),
        (b"FATAL: disk full\nbye\n", b"warning: cannot set the locale\n", "FATAL: disk full"),
        (b"FATAL: disk full\n", b" 40%|####  | 4/10\n", "FATAL: disk full"),
        (b"no rows today\n", b"WARNING: error in the cache\n", "no rows today"),
        (b'{"level":"error","msg":"gone"}\n', b"using 4 threads\n", '{"level":"error","msg":"gone"}'),
        (b"ERROR: row 3 skipped\n", b"cp: cannot stat 'a'\n", "cp: cannot stat 'a'"),
        (b"ERROR: row 3 skipped\n", b"KeyError: 'b'\n", "KeyError: 'b'"),
        (b"12 rows failed\n", b"shard 4 is locked\n", "shard 4 is locked"),
        (b"[INFO] working\n", b"WARN low on space\n", "WARN low on space"),
        (b"", b"ERROR: disk full\n[INFO] closing\nwarning: 2 files left\n", "ERROR: disk full"),
        (b"", b"connection refused\nWARNING: no cleanup\n", "connection refused"),
        (b"", b"ERROR: slow, trying again\nconnection refused\n", "connection refused"),
        (b"", b"ERROR: survived\n" + b"a step\n" * 9 + b"the end\n", "the end"),
    ],
)
def test_the_error_line(stdout, stderr, line):
    assert error_line("exit", "", stdout, stderr) == line


@pytest.mark.parametrize(
    ("line", "one", "other"),
    [
        ("HTTP {} from db-{n} after {n} ms", 404, 503),
        ("urllib.error.HTTPError: HTTP Error {}: see /logs/{n}", 404, 503),
        ("{} Client Error: for url: https://example.org/{n}", 403, 404),
        ("curl: (22) The requested URL returned error: {}", 404, 503),
        ("curl: ({}) gave up after {n} ms", 7, 28),
        ("< HTTP/1.1 {} in {n} ms", 404, 503),
        ("request {n} failed with status code {}.", 404, 503),
        ('{{"id": {n}, "status": {}}}', 404, 503),
        ("{n}: {}", "429 Too Many Requests", "502 Bad Gateway"),
        ("Command 'x{n}' returned non-zero exit status {}.", 1, 137),
        ("ModuleNotFoundError: No module named '{}'", "s3fs", "boto3"),
        ("/usr/bin/python3: No module named {}", "google.cloud", "ruamel.yaml"),
        ("Error: Cannot find module '{}'", "pg8", "@aws-sdk/client-s3"),
        ("run.sh: line {n}: {}: command not found", "python3", "bzip2"),
        ("a.b.{}: part {n}", "S3UploadError", "Http2Error"),
        ("cannot cast column {n} to {}", "int32", "float64"),
        ("{}: at row {n}", "ORA-00942", "ORA-01017"),
    ],
)
def test_codes_and_names_tell_causes_apart_and_so_do_their_drafted_rules(line, one, other):
    first, again, different = (line.format(part, n=n) for part, n in ((one, 404), (one, 17), (other, 404)))
    assert masked(first) == masked(again) != masked(different)
    pattern = draft_rule("exit", 1, "", masked(first), [first.encode()])["output"]
    assert [patterns.occurs(pattern, text.encode()) for text in (again, different)] == [True, False]


@pytest.mark.parametrize(
    "line",
    [
        *("row {} is bad", "got {} rows", "ERROR {}-01-01 late", "status {}.5 of 900", "took {} ms", "ERROR {} died"),
        *("s3://bucket/{}/int32.csv is gone", "Cannot find module '/tmp/{}/a.js'", "KeyError: 'user{}'"),
        *("\U000f0005 {}", "job {} not found"),
    ],
)
def test_numbers_that_only_look_like_codes_are_masked(line):
    assert masked(line.format(404)) == masked(line.format(503)) == masked(line.format(17))


def test_a_cause_that_was_stored_with_its_code_masked_still_gets_a_rule():
    assert draft_rule("exit", 1, "", "HTTP <n> from <n>", [b"HTTP 404 from db-1"])["output"] == "HTTP.*from"


def test_a_drafted_rule_is_valid_and_matches_the_others_of_its_cause_only():
    first, second = messages(random.Random(1)), messages(random.Random(2))
    for position, line in enumerate(first):
        [rule] = read_rules([draft_rule("exit", 1, "", masked(line), [line.encode()]) | {"action": "fail"}])
        assert [n for n, other in enumerate(second) if patterns.occurs(rule["output"], other.encode())] == [position]
