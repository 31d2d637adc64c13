import pkgutil

import pytest

from controlplane.core.parsing.errors import BadValue
from controlplane.core.policy.exception_names import _ALIASES, any_matches, name_for, read_name


@pytest.mark.parametrize(
    ("name", "matching", "other"),
    [
        ("ConnectionError", "redis.exceptions.ConnectionError", "ConnectionResetError"),
        ("builtins.ConnectionError", "ConnectionError", "redis.exceptions.ConnectionError"),
        ("requests.Timeout", "requests.exceptions.Timeout", "gevent.timeout.Timeout"),
        ("django.db.OperationalError", "django.db.utils.OperationalError", "db.django.OperationalError"),
        ("User.DoesNotExist", "shop.models.User.DoesNotExist", "shop.models.Order.DoesNotExist"),
        ("queue.Empty", "_queue.Empty", "Empty"),
        ("IOError", "OSError", "shop.OSError"),
        ("asyncio.TimeoutError", "asyncio.exceptions.TimeoutError", "redis.exceptions.TimeoutError"),
        ("a.a.Error", "a.b.a.Error", "a.Error"),
    ],
)
def test_a_name_may_leave_out_parts_of_the_path(name, matching, other):
    assert (any_matches([name], [matching]), any_matches([name], [other])) == (True, False)


@pytest.mark.parametrize(
    "name",
    [*sorted(_ALIASES.keys() - {"futures.TimeoutError", "re.PatternError"}), "csv.Error", "pickle.PicklingError"],
)
def test_a_name_in_the_standard_library_matches_the_class_that_it_stands_for(name):
    found = pkgutil.resolve_name(name if "." in name else f"builtins.{name}")
    assert any_matches([name], [f"{found.__module__}.{found.__qualname__}".removeprefix("builtins.")])


def test_a_class_made_in_a_function_can_be_named():
    path = "jobs.run.<locals>.Full"
    assert any_matches([read_name(name_for(path))], [path])


@pytest.mark.parametrize("given", ["", "a..B", "Value Error", "ValueError: bad", "requests.*", "x" * 301])
def test_what_is_no_name_is_refused(given):
    with pytest.raises(BadValue, match="is not the name of a class"):
        read_name(given)
