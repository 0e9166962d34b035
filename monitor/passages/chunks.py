"""What ids say about which chunks belong together."""

import re
from collections.abc import Collection, Iterable

NEIGHBOUR_DISTANCE = 2
_NUMBERED = re.compile(
    r"(?P<document>.*[^\W_])"
    r"(?:[\W_]{1,2}(?:chunk|part|passage|para|paragraph|segment|section|page|[cp])[\W_]?|#|::)"
    r"(?P<number>\d{1,6})",
    re.IGNORECASE,
)
_ENDS_IN_NUMBER = re.compile(r"(?P<document>.*[^\W_])[-_:/|@]{1,2}(?P<number>\d{1,4})")
# In "doc-17" the number names the document, and "doc-18" has nothing to do with it.
_KIND_OF_DOCUMENT = re.compile(
    r"(?:.*[\W_])?(?:[a-z]|(?:id|kb|doc|document|chunk|passage|article|faq|item|node|page|post"
    r"|record|row|ticket|issue|file|text|wiki)s?)",
    re.IGNORECASE,
)


def place_of(doc_id: str) -> tuple[str, int | None]:
    """The document and chunk number in an id such as `guide#3` or `guide_chunk_3`."""
    if doc_id.isalnum():
        return doc_id, None
    match = _NUMBERED.fullmatch(doc_id)
    if not match:
        match = _ENDS_IN_NUMBER.fullmatch(doc_id)
        if not match or _KIND_OF_DOCUMENT.fullmatch(match["document"]):
            return doc_id, None
    return match["document"], int(match["number"])


def document_of(doc_id: str) -> str:
    return place_of(doc_id)[0]


def prefix_owner(doc_id: str, tenants: Collection[str]) -> str | None:
    """The tenant that an id such as `acme/guide#3` begins with. `tenants` are case-folded."""
    prefix, *rest = re.split("[/:]|__", doc_id, maxsplit=1)
    return prefix if rest and prefix.casefold() in tenants else None


def first_neighbour(doc_id: str, others: Iterable[str]) -> str | None:
    """The first of the others whose number puts it beside this chunk."""
    document, number = place_of(doc_id)
    if number is None:
        return None
    for other in others:
        if other.startswith(document):
            its_document, its_number = place_of(other)
            is_near = its_number is not None and abs(number - its_number) <= NEIGHBOUR_DISTANCE
            if is_near and its_document == document:
                return other
    return None
