"""Names of the record's fields, for a process that has no use for pydantic."""

IDENTITY_FIELDS = ("user_id", "session_id")
"""Who asked, and in which conversation."""
EXTRA_FIELDS = (*IDENTITY_FIELDS, "original_query", "answer_scores")
"""They are stored in `extra`, so any value will do, and privacy treats them as free text."""
