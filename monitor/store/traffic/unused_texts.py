"""Deletes the logged passages, and the texts, that no stored request or label points to."""

from collections.abc import Generator

import pyarrow as pa
import pyarrow.compute as pc

from monitor.store.database import Database
from monitor.store.traffic import rollups
from monitor.store.traffic.cursor import stored_seqs

# A passage serves a request that logged its id with its text, or its id with no text at all.
# The latter does not keep a text that only erased requests have logged.
_LOGGED_PASSAGES = """
    SELECT hash(pipeline, doc_id, text_hash) AS key,
        if(text_hash IN (FROM erased_keys), NULL, hash(pipeline, doc_id, NULL::UBIGINT)) AS bare
    FROM passages WHERE NOT imported
"""
_RESULTS = """
    SELECT pipeline, unnest(retrieved_doc_ids) AS doc_id, unnest(text_hashes) AS text_hash FROM {}
"""
_REVIEWED = f"""
    {_RESULTS.format("review_requests")}
    UNION ALL
    SELECT pipeline, unnest(map_keys(l.text_hashes)), unnest(map_values(l.text_hashes))
    FROM review_labels l JOIN (SELECT seq, pipeline FROM review_requests) USING (seq)
"""
_PASSAGE_KEY = "hash(pipeline, doc_id, text_hash)"


def delete_in_steps(db: Database) -> Generator[None, None, int]:
    """Pauses after each stretch of requests. Returns how many texts went."""
    through_seq = rollups.progress(db)[1]
    logged = db.arrow(_LOGGED_PASSAGES)
    texts = db.arrow(
        """
        SELECT text_hash FROM passage_texts
        ANTI JOIN (FROM passages WHERE imported) USING (text_hash)
        """
    )
    for seqs in stored_seqs(db, through_seq):
        if len(logged) or len(texts):
            stretch = f"request_log WHERE seq >= {seqs.start} AND seq < {seqs.stop}"
            logged, texts = _unused(db, logged, texts, _RESULTS.format(stretch))
            yield
    if not (len(logged) or len(texts)):
        return 0
    with db.transaction():
        # Some may have come back into use while the requests were being searched.
        since = _RESULTS.format(f"request_log WHERE seq > {through_seq}")
        logged, texts = _unused(db, logged, texts, f"{since} UNION ALL {_REVIEWED}")
        db.execute(
            f"DELETE FROM passages WHERE NOT imported AND {_PASSAGE_KEY} IN (SELECT key FROM gone)",
            gone=logged,
        )
        texts = db.arrow("FROM unused ANTI JOIN passages USING (text_hash)", unused=texts)
        db.execute(
            "DELETE FROM passage_texts_padded WHERE text_hash IN (FROM unused)", unused=texts
        )
        if len(logged) or len(texts):
            db.request_compaction()
    return len(texts)


def _unused(
    db: Database, logged: pa.Table, texts: pa.Table, results: str
) -> tuple[pa.Table, pa.Table]:
    used = db.arrow(f"SELECT DISTINCT {_PASSAGE_KEY} AS key, text_hash FROM ({results})")
    in_use = pc.or_(pc.is_in(logged["key"], used["key"]), pc.is_in(logged["bare"], used["key"]))
    return (
        logged.filter(pc.invert(in_use)),
        texts.filter(pc.invert(pc.is_in(texts["text_hash"], used["text_hash"]))),
    )
