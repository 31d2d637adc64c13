import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.dashboard.forms.merge import Merge, merge_order

lists = st.lists(st.sampled_from("abcdefgh"), unique=True)


@pytest.mark.parametrize(
    ("shown", "mine", "theirs", "merged"),
    [
        ("a", "am", "at", "atm"),
        ("a", "ma", "at", "mat"),
        ("ab", "aM", "abt", "aMt"),
        ("ab", "Mb", "Tb", "MTb"),
        ("ab", "aM", "aT", "aMT"),
        ("abc", "ac", "abct", "act"),
        ("abc", "cab", "abct", "cabt"),
        ("abc", "cab", "ab", "ab"),
        ("", "x", "x", "x"),
    ],
)
def test_my_changes_to_a_list_land_beside_the_same_neighbours(shown, mine, theirs, merged):
    assert "".join(merge_order(shown, mine, theirs)) == merged


@given(lists, lists, lists)
def test_a_merged_list_has_what_either_added_and_lacks_what_either_removed(shown, mine, theirs):
    merged = merge_order(shown, mine, theirs)
    removed = set(shown) - (set(mine) & set(theirs))
    assert sorted(merged) == sorted({*mine, *theirs} - removed)
    assert (merge_order(shown, mine, shown), merge_order(shown, shown, theirs)) == (mine, theirs)


def test_only_a_value_that_both_changed_clashes_and_one_left_alone_stays_exact():
    shown = {"env": {"A": "1\n2", "B": "b", "C": "c"}, "queue": "q"}
    mine, theirs = {"env": {"A": "1\n2", "B": "mine"}, "queue": "r"}, {"env": shown["env"] | {"B": "x"}, "queue": "r"}
    merge, stored = Merge(), {"env": theirs["env"] | {"A": "1\r2"}, "queue": "r", "unseen": 1}
    assert merge(shown, mine, theirs, stored) == {"env": {"A": "1\r2", "B": "mine"}, "queue": "r", "unseen": 1}
    assert merge.clashes == [(("env", "B"), "x", "mine")]
