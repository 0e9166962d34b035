"""Pieces of SQL that give a request's question, tenant and final list one meaning everywhere."""

import numpy as np
import pyarrow as pa

FINAL_LIST = "CASE WHEN len(reranked_doc_ids) > 0 THEN reranked_doc_ids ELSE retrieved_doc_ids END"

# What Python's str.split takes for a space, other than the space itself.
_ODD_SPACE = (
    r"\t-\r\x1c-\x1f\x85\xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}"
)
# Unicode's rule for the sigma that ends a word, which DuckDB's lower() lacks.
_CASED, _IGNORED = r"\p{Lu}\p{Ll}\p{Lt}ªº", r"\p{Mn}\p{Me}\p{Cf}\p{Lm}\p{Sk}''.:·\x{2018}\x{2019}"
_FINAL_SIGMA = f"([{_CASED}][{_IGNORED}]*)Σ([{_IGNORED}]*(?:[^{_CASED}{_IGNORED}]|$))"


def question_key(column: str) -> str:
    """`quality.questions.question_key` in SQL. The replacements are slow, and seldom needed."""
    spaced = f"regexp_replace({column}, '[ {_ODD_SPACE}]+', ' ', 'g')"
    # nfc_normalize stops at a NUL, so a non-character stands in for it.
    composed = f"replace(nfc_normalize(replace({spaced}, chr(0), '\uffff')), '\uffff', chr(0))"
    dotted = f"replace({composed}, 'İ', 'i\u0307')"
    cased = rf"regexp_replace({dotted}, '{_FINAL_SIGMA}', '\1ς\2', 'g')"
    irregular = f"regexp_matches({column}, '  |[\\x00İ\u0307Σ{_ODD_SPACE}]')"
    lowered = f"lower(if({irregular}, {cased}, nfc_normalize({column})))"
    # Ten times as quick as rtrim with these characters.
    return f"regexp_replace(ltrim({lowered}), '[?.! ]+$', '')"


def tenant_of(tags: str) -> str:
    return f"coalesce({tags}['tenant'], {tags}['tenant_id'], '')"


def numbered(table: pa.Table) -> pa.Table:
    """With a column `row`, by which a query can point into it."""
    return table.append_column("row", pa.array(np.arange(len(table))))
