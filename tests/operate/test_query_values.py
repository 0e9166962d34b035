"""Values of SQL that Python does not have."""

import pyarrow as pa
import pytest

from monitor.errors import InputError
from monitor.operate.query import QueryResult, result_rows


def test_a_time_beyond_python_is_text_or_else_refused_with_advice():
    far = pa.array([3_000_000], pa.date32())
    assert list(result_rows(QueryResult(pa.table({"day": far}), []))) == [["10183-09-21"]]
    listed = pa.table({"days": pa.ListArray.from_arrays([0, 1], far)})
    with pytest.raises(InputError, match="Cast it to VARCHAR"):
        list(result_rows(QueryResult(listed, [])))
