"""Without a header, a row of data is taken for the column names. No message may quote its user id."""

import pytest

from ranwatch.core.errors import InputError
from ranwatch.core.settings import Settings
from ranwatch.producers.trace.reader import Trace
from tests.importing.files import imported, written

ROWS = [
    ("2026-03-02T08:00:00Z,244911234567890,A,-90", "244911234567890"),
    ("02.03.2026;08:00;alice;A;-90,5", "alice"),
    ("1772438400\tf3a9c1\tA\t12", "f3a9c1"),
    ("1772438400 alice A -90", "alice"),
    ("A,imsi-244911234567890,LTE", "244911234567890"),
]


@pytest.mark.parametrize("options", [{}, {"stream": "mdt"}, {"stream": "sinr"}, {"maps": {"rsrp": "level"}}])
@pytest.mark.parametrize(("row", "user_id"), ROWS)
def test_import_names_the_cause_and_no_user(tmp_path, row, user_id, options):
    with pytest.raises(InputError, match="looks like data") as refusal:
        imported(tmp_path, f"{row}\n{row}\n", **options)
    assert user_id not in str(refusal.value)


def test_json_lines_below_a_comment_are_not_quoted(tmp_path):
    with pytest.raises(InputError, match="looks like data") as refusal:
        imported(tmp_path, "# export\n" + '{"t":"noon","ue_id":"alice","rsrp":51}\n' * 3)
    assert "alice" not in str(refusal.value)


@pytest.mark.parametrize(("row", "user_id"), ROWS)
def test_a_trace_names_the_cause_and_no_user(tmp_path, row, user_id):
    written(tmp_path / "mdt.csv", f"{row}\n{row}\n")
    with pytest.raises(InputError, match="looks like data") as refusal:
        list(Trace(tmp_path, Settings()).records("mdt"))
    assert user_id not in str(refusal.value)


def test_names_with_digits_are_still_listed(tmp_path):
    with pytest.raises(InputError, match="Found 'Zeit', 'Zelle 1', '1526726659', 'M8051C55', 'Band 2-4'"):
        imported(tmp_path, "Zeit,Zelle 1,1526726659,M8051C55,Band 2-4\n2026-03-02,A,1,2,3\n", stream="kpis")
