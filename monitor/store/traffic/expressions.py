"""Pieces of SQL that give a request's question, tenant and final list one meaning everywhere."""

FINAL_LIST = "CASE WHEN len(reranked_doc_ids) > 0 THEN reranked_doc_ids ELSE retrieved_doc_ids END"


def question_key(column: str) -> str:
    """As `quality.questions.question_key`. The regex is slow, and seldom needed."""
    irregular = " OR ".join(
        f"contains({column}, {text})"
        for text in ("'  '", "chr(9)", "chr(10)", "chr(13)", "chr(160)", "chr(8239)", "chr(12288)")
    )
    collapsed = rf"regexp_replace({column}, '[\s\pZ]+', ' ', 'g')"
    spaced = f"CASE WHEN {irregular} THEN {collapsed} ELSE {column} END"
    return f"lower(nfc_normalize(rtrim(ltrim({spaced}), '?.! ')))"


def tenant_of(tags: str) -> str:
    return f"coalesce({tags}['tenant'], {tags}['tenant_id'], '')"
