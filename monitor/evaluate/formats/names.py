"""What people call the fields that golden sets and runs have in common."""

from monitor.passages.results import PASSAGE_ID

CASE_ID = ("query_id", "question_id", "case_id", "qid", "q_id", "id", "test_id", "request_id")
QUESTION = ("question", "query", "query_text", "question_text", "user_input", "input", "prompt")
DOC_ID = tuple(name for name in PASSAGE_ID if name not in ("id", "pk"))
"""In a row that is about a case and a passage, where `id` is the case's."""
