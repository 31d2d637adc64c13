import pytest

from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.commands.shell_syntax import warnings

PLAIN = {"command": ["true"], "pass_env": ["KEY"]}


@pytest.mark.parametrize(
    ("fields", "start"),
    [
        ({"command": ["ls", "-l", "|", "wc"]}, 'command: No shell reads it, so the program gets "|"'),
        ({"command": ["sort", "a", ">", "b"]}, 'command: No shell reads it, so the program gets ">"'),
        ({"command": ["curl", "-u", "me:${KEY}"]}, 'command: No shell reads it, so the program gets "$KEY"'),
        ({"command": ["~/bin/tool"]}, 'command: No shell reads it, so the program gets "~"'),
        ({"env": {"PATH": "/opt/bin:$PATH"}}, 'env.PATH: No shell reads it, so "$PATH" stays'),
        ({"env": {"OUT": "$(MULLIGAN_JOB_ID)"}}, 'env.OUT: No shell reads it, so "$MULLIGAN_JOB_ID" stays'),
        ({"cwd": "~"}, 'cwd: No shell reads it, so "~" stays'),
    ],
)
def test_what_only_a_shell_would_act_on_is_warned_of(fields, start):
    [warning] = warnings(AppSpec(**PLAIN | fields))
    assert warning.startswith(start)


@pytest.mark.parametrize(
    "fields",
    [
        {"command": ["timeout", "5", "/bin/sh", "-c", "echo $HOME > out"]},
        {"command": ["ssh", "host", "ls", "|", "wc"]},
        {"command": ["awk", "-F", "|", "{print $NF}", "a~b"]},
        {"env": {"PRICE": "$5", "WORD": "pa$word"}},
    ],
)
def test_text_that_is_meant_as_it_stands_is_not(fields):
    assert list(warnings(AppSpec(**PLAIN | fields))) == []
