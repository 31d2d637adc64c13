import sqlite3

import pytest

from controlplane.sqlite import check_library


def without_json(database):
    database.set_authorizer(lambda action, table, *_: sqlite3.SQLITE_DENY * (table == "json_each"))


def with_few_variables(database):
    database.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)


@pytest.mark.parametrize(("restrict", "said"), [(without_json, "without JSON"), (with_few_variables, "allows 999")])
def test_a_build_that_lacks_something_is_refused(monkeypatch, restrict, said):
    assert check_library() == []
    restrict(database := sqlite3.connect(":memory:"))
    monkeypatch.setattr(sqlite3, "connect", lambda name: database)
    [finding] = check_library()
    assert (finding.is_fatal, said in finding.message) == (True, True)


@pytest.mark.parametrize(("version", "refusals"), [((3, 30, 1), 1), ((3, 34, 1), 0)])
def test_the_oldest_version(monkeypatch, version, refusals):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    assert len(check_library()) == refusals
