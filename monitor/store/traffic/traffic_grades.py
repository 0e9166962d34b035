"""The local models' grades of a random share of all requests."""

from datetime import datetime

import pyarrow as pa

from monitor.store.database import Database


def local_scores(db: Database, pipeline: str, start: datetime, end: datetime) -> pa.Table:
    """The `seq`, `timestamp`, `faithfulness` and `passage_relevance` of each graded request.

    Scores run from 0 to 1, and are null where they are not known. Those of two models do not
    compare, so only the model that graded the period's newest request counts.
    """
    return db.arrow(
        """
        SELECT seq, timestamp,
            if(judge = arg_max(judge, seq) OVER (), faithfulness, NULL) AS faithfulness,
            if(relevance_model = arg_max(relevance_model, seq) OVER (), passage_relevance, NULL)
                AS passage_relevance
        FROM traffic_grades WHERE pipeline = ? AND timestamp >= ? AND timestamp < ? ORDER BY seq
        """,
        [pipeline, start, end],
    )
