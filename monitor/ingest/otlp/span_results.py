"""Finds where a span has its results: in their usual place, in its output, or anywhere else."""

import re
from collections.abc import Iterator
from types import NoneType

from monitor.ingest.otlp import documents
from monitor.ingest.otlp.conventions import Convention, Keys
from monitor.ingest.otlp.layouts import Layout
from monitor.ingest.otlp.values import Fields, first_of
from monitor.ingest.otlp.wire_span import Attributes, WireSpan
from monitor.passages.results import Results, completed
from monitor.tabular.fields import Names

# These could hold a list of passages that is not the span's result.
_NOT_RESULTS = re.compile("input|prompt|query|filter|metadata|messages|tools", re.IGNORECASE)
_RESULTS = re.compile(r"(?<!where_)doc|(?<!n_)results|chunk|passage|output\.value")
_MOST_SEARCHED = 128
_OF_IDS = {str, int, NoneType}


def retrieved(span: WireSpan, layout: Layout, convention: Convention, id_keys: Names) -> Results:
    """Results that were not recorded, or cannot be read, are one unknown result."""
    found = named(span, layout, convention.retrieved, id_keys)
    if found and not (span.dropped_attributes and None in found.ids[:1]):
        return found
    attributes = span.attributes
    if _is_over_one(attributes, convention.several_if):
        return Results([None])
    output = returned(span, convention, id_keys)
    if output and len(output.ids) == 1 and _is_over_one(attributes, convention.cut_if):
        return Results._make(part and [*part, None] for part in output)
    if output and not (found and documents.are_unknown(output)):
        return output
    if found := found or next(_anywhere(attributes, id_keys), None):
        return found
    is_unread = any(value and _RESULTS.search(key) for key, value in attributes.items())
    is_whole = not (is_unread or span.dropped_attributes or span.events or span.events is None)
    is_empty = is_whole and any(key in attributes for key in convention.empty_if)
    return Results([] if span.failed or is_empty else [None])


def _is_over_one(attributes: Attributes, keys: Keys) -> bool:
    return any(attributes.get(key, 1) != 1 for key in keys)


def named(span: WireSpan, layout: Layout, keys: Keys, id_keys: Names) -> Results | None:
    for key in keys:
        found = documents.flattened(layout.ranked(span.attributes, key), id_keys)
        if not found and key in span.attributes:
            found = documents.listed(span.attributes[key], id_keys)
        if found:
            return found
    return None


def returned(
    span: WireSpan, convention: Convention, id_keys: Names, objects_only: bool = False
) -> Results | None:
    if span.events:
        return documents.of_events(span.events, id_keys)
    output = first_of(span.attributes, convention.output)
    return documents.listed(output, id_keys, objects_only=objects_only)


def _anywhere(attributes: Attributes, id_keys: Names) -> Iterator[Results]:
    """The lists of passages under names of the application's own."""
    for key, value in attributes.items() if len(attributes) <= _MOST_SEARCHED else ():
        is_list = type(value) is list or (type(value) is str and value.startswith(("[", "{")))
        if is_list and not _NOT_RESULTS.search(key):
            found = documents.listed(value, id_keys, objects_only=True)
            if found and (found.texts or found.scores) and not documents.are_unknown(found):
                yield found


def as_fields(found: Results) -> Fields:
    """Before any text is redacted. Whatever is not an id is left for validation to name."""
    if found.texts and (kinds := set(map(type, found.ids))) <= _OF_IDS:
        if int in kinds:
            found = found._replace(ids=[doc if doc is None else str(doc) for doc in found.ids])
        found = completed(found)
    return {
        "retrieved_doc_ids": found.ids,
        "retrieval_scores": found.scores,
        "retrieved_texts": found.texts,
        "retrieved_sources": found.sources,
    }
