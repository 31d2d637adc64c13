import random
import uuid

import pytest

from controlplane.core.failures.causes import draft_rule, error_line, masked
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
    ],
)
def test_the_last_error_line(stdout, stderr, line):
    assert error_line("exit", "", stdout, stderr) == line


def test_a_drafted_rule_is_valid_and_matches_the_others_of_its_cause_only():
    first, second = messages(random.Random(1)), messages(random.Random(2))
    for position, line in enumerate(first):
        [rule] = read_rules([draft_rule("exit", 1, "", masked(line), [line.encode()]) | {"action": "fail"}])
        assert [n for n, other in enumerate(second) if patterns.occurs(rule["output"], other.encode())] == [position]
