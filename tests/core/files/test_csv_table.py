"""Numbers in tables, with the marks that spreadsheets write."""

import pytest

from lineament import LineamentError
from lineament.files.csv_table import decimal_marks, parse_number


@pytest.mark.parametrize(("other", "expected"), [("12,5", 1.486), ("12.5", 1486), ("2,250", 1.486)])
def test_another_cell_says_what_a_comma_means(other, expected):
    assert parse_number("1,486", decimal_marks(["1,486", other]), 2, "x", "px") == expected


def test_a_comma_before_three_digits_is_ambiguous_among_whole_numbers():
    with pytest.raises(LineamentError, match="line 2: 1,486 is ambiguous"):
        parse_number("1,486", decimal_marks(["1,486", "640"]), 2, "x", "px")
