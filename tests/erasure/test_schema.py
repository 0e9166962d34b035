"""Every column that can hold text is accounted for. A new one fails here until `forget` clears it,
or until it is listed as holding nothing of a request."""

import pytest

from monitor.store.state import free_text

# `forget` deletes the rows of these that are a subject's, so they may have any columns.
ROWS_DELETED = {"request_log", "rejects", "spans", "passages", "passage_texts", "late_feedback"}
BLANKED = {
    "review_requests": "request_id query answer retrieved_doc_ids reranked_doc_ids tags"
    " retrieved_sources",
    "review_labels": "relevant not_relevant missing text_hashes",
    "answer_grades": "claims error",
    "golden_baselines": "result",
    "known_answer_watches": "state",
}
# Hashes, ragmon's own words, and the names of pipelines, models, settings and the team's members.
NOTHING_OF_A_REQUEST = {
    "alert_channels": "name",
    "alert_events": "key kind severity",
    "answer_audits": "reviewer",
    "answer_grades": "model outcome relevance judged_by",
    "drift_acceptances": "family test",
    "drift_checkpoints": "format state",
    "drift_findings": "source key",
    "drift_marks": "rejects",
    "erased_requests": "erasure",
    "erasures": "id erased_by terms",
    "finished_erasures": "id",
    "firing_alerts": "key severity",
    "incidents": "signal family severity acknowledged_by silenced_by accepted_by",
    "job_runs": "job",
    "kafka_gaps": "topic reason",
    "kafka_positions": "topic topic_id",
    "kafka_readers": "problem lag",
    "known_answer_hours": "question",
    "outbox": "channel",
    "reject_totals": "source",
    "review_actions": "id reviewer",
    "review_baselines": "kind set_by",
    "review_labels": "reviewer source",
    "review_open": "reviewer",
    "review_posts": "outcome",
    "review_requests": "sheet_key embedding_model llm_model erasure",
    "review_uploads": "uploaded_by digest reviewers",
    "rule_versions": "figure",
    "shared_settings": "name value",
    "token_secrets": "secret_hash token_hash kind opened_links",
    "tokens": "secret_hash name role",
    "traffic_grades": "judge outcome relevance_model",
    "traffic_rollups": "embedding_model",
    "verdicts_before_upgrade": "verdicts",
    "week_settings": "figure name value",
    "written_folders": "kind path",
}


@pytest.mark.embedded_only
def test_forget_accounts_for_every_column_that_can_hold_text(ws):
    rows = ws.db.rows(
        """
        SELECT table_name, column_name
        FROM duckdb_columns() SEMI JOIN duckdb_tables() USING (database_name, table_name)
        WHERE regexp_matches(data_type, 'VARCHAR|JSON|BLOB|VARIANT') AND column_name <> 'pipeline'
        """
    )
    stored = {(row["table_name"].removesuffix("_padded"), row["column_name"]) for row in rows}
    listed = {(column.table, column.name) for column in free_text.COLUMNS} | {
        (table, name)
        for group in (BLANKED, NOTHING_OF_A_REQUEST)
        for table, names in group.items()
        for name in names.split()
    }
    assert {(table, name) for table, name in stored if table not in ROWS_DELETED} == listed
