import numpy as np
import pytest

from lendkern.survival.maturity import MaturityCheck, last_mature_day


@pytest.mark.parametrize(
    ("as_of", "months", "day"),
    [
        ("2024-08-31", 6, "2024-02-29"),
        ("2024-03-15", 12, "2023-03-15"),
        ("2025-01-01", 1, "2024-12-01"),
    ],
)
def test_a_window_is_in_calendar_months(as_of, months, day):
    assert str(last_mature_day(np.datetime64(as_of), months)) == day


@pytest.mark.parametrize(
    ("defaults", "good", "young", "unreported", "window", "words", "one_sided"),
    [
        (40, 160, 200, 500, None, None, False),
        (0, 5, 5, 0, None, None, False),
        (120, 80, 0, 0, None, None, False),  # every loan is reported, so the rise is real
        (10, 190, 0, 0, None, None, False),  # and these are old, so the fall is real
        (2, 0, 0, 50, None, "Every reported outcome", False),
        (40, 0, 0, 160, None, "Every reported outcome", True),
        (0, 200, 0, 0, None, "None of the 200", True),
        (40, 10, 0, 150, None, "ahead of good loans", False),
        (10, 190, 200, 0, None, "under 12 months old", False),
        (40, 160, 60, 0, 18, "window of 18 months", False),
    ],
)
def test_outcomes_that_are_one_sided_or_too_young(
    defaults, good, young, unreported, window, words, one_sided
):
    bad = np.arange(defaults + good) < defaults
    reported = MaturityCheck(bad, np.full(len(bad), 0.2), young, unreported, window)
    assert [words in warning.message for warning in reported.warnings()] == [True] * bool(words)
    assert reported.is_one_sided == one_sided
