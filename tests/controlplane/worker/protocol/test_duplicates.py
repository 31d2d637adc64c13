from hypothesis import given
from hypothesis import strategies as st

from controlplane.worker.protocol.duplicates import DuplicateFilter

numbers = st.integers(1, 12)


@given(st.lists(numbers | st.tuples(numbers, st.sets(numbers))))
def test_a_number_is_claimed_at_most_once_and_never_after_it_was_barred(steps):
    intake, used_up = DuplicateFilter(), set()
    for step in steps:
        if isinstance(step, int):
            assert intake.claim(step) == (step not in used_up)
            used_up.add(step)
        elif step[0] >= intake.watermark:
            issued, live = step[0], {number for number in step[1] if number <= step[0]}
            intake.settle(issued, live)
            used_up |= set(range(1, issued + 1)) - live


def test_memory_does_not_grow_behind_a_long_attempt():
    intake = DuplicateFilter()
    assert all(intake.claim(number) for number in range(1, 10_001))
    intake.settle(10_000, live=[1])
    assert not any(isinstance(value, set) and value for value in vars(intake).values())
    assert not intake.claim(1)
