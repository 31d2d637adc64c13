import pytest
from django.db import connection

from apps.common import database
from apps.jobs.sql import statements

pytestmark = [pytest.mark.django_db, pytest.mark.skipif(not database.on_postgresql(), reason="only it prepares")]


def times_prepared(statement, text):
    for _ in range(5):
        assert statements.fetch(statement, [text]) == [(text,)]
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_prepared_statements WHERE statement = %s", [statement % "$1"])
        return cursor.fetchone()[0]


def test_a_statement_that_is_repeated_for_few_rows_is_prepared():
    assert times_prepared("SELECT %s::text AS few", "it's 100%") == 1
    assert times_prepared("SELECT %s::text AS many", "x" * 5000) == 0


def test_the_values_in_other_statements_are_not_kept():
    times_prepared("SELECT %s::text AS first", "x")
    with connection.cursor() as cursor:
        cursor.execute("SELECT %s", ["a large checkpoint"])
    assert not [text for text, _ in connection.connection._prepared._counts if b"checkpoint" in text]


def test_nothing_is_prepared_where_the_session_is_not_the_one_that_was_announced():
    with connection.cursor() as cursor:  # what a pooler's client sees
        cursor.execute("CREATE FUNCTION public.pg_backend_pid() RETURNS int RETURN 0")
        cursor.execute("SET LOCAL search_path = public, pg_catalog")
    statements._sessions.clear()
    try:
        assert times_prepared("SELECT %s::text AS pooled", "x") == 0
    finally:
        statements._sessions.clear()
