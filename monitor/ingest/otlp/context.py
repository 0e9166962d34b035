"""What a span and its resource say about a request: its tags, its ids and its pipeline."""

from functools import lru_cache
from typing import Any

from monitor.config.ingest import OtlpSettings
from monitor.ingest.otlp.conventions import NOT_TAGS, TAG, Keys
from monitor.ingest.otlp.layouts import Layout
from monitor.ingest.otlp.steps import Step
from monitor.ingest.otlp.values import Fields, name_in, structured, unquoted
from monitor.ingest.otlp.wire_span import Attributes
from monitor.limits import MAX_TAGS
from monitor.records import DEFAULT_PIPELINE
from monitor.store.traffic.spans import SpanRole

EMBEDDING_MODEL = ("embedding.model_name", "ls_embedding_model")
GRAPH_STEP = "langgraph_step"

_REQUEST_ID = ("ragmon.request_id", "request_id")
_SCALARS, _TEXT = (str, int, float, bool), {str}
_MOST_KEPT, _LONGEST_KEPT = 64, 2048

_Context = tuple[Attributes, Fields, str | None]
"""The attributes with their metadata, the tags, and the request's id."""


class Sender:
    """What a resource says of all its spans, and the settings by which they are read."""

    def __init__(self, resource: Attributes, settings: OtlpSettings) -> None:
        self.id_keys = settings.doc_id_keys
        self.tag_keys, self.pipeline_keys = settings.tag_attributes, settings.pipeline_attributes
        self.context_keys = _context_keys(self.tag_keys, self.pipeline_keys)
        names = [name_in(resource, (key,)) for key in self.pipeline_keys]
        self._pipelines = [
            None if name and name.startswith("unknown_service") else name for name in names
        ]
        self.pipeline = next(filter(None, self._pipelines), None)
        self.service = self.pipeline or DEFAULT_PIPELINE
        self.tags = _tags(resource, self.tag_keys)
        self.contexts: dict[object, _Context] = {}
        """The latest that were read. The spans of a trace repeat their metadata."""

    def pipeline_of(self, described: Attributes) -> str | None:
        for key, own in zip(self.pipeline_keys, self._pipelines, strict=True):
            if name := (key in described and name_in(described, (key,))) or own:
                return name
        return None


def context_of(
    attributes: Attributes, layout: Layout, step: Step, sender: Sender, tags: Fields
) -> tuple[Attributes, Fields]:
    """The span's attributes of context together with its metadata, and the tags and ids in them.

    `tags` are the sender's, or none.
    """
    # Not from the metadata: there they are tags, which a privacy rule may name.
    facts = identities(attributes, layout) if layout.identities else {}
    if not (layout.context or tags):
        return {}, facts
    values = tuple(map(attributes.__getitem__, layout.context))
    is_short = _TEXT.issuperset(map(type, values)) and sum(map(len, values)) <= _LONGEST_KEPT
    key = layout.context, values, step, not tags
    if not (found := is_short and sender.contexts.get(key)):
        found = _read(dict(zip(layout.context, values, strict=True)), step, sender, tags)
        if is_short:
            if len(sender.contexts) >= _MOST_KEPT:
                sender.contexts.clear()
            sender.contexts[key] = found
    described, tags, request_id = found
    if tags:
        facts["tags"] = tags.copy()
    if request_id:
        facts["request_id"] = request_id
    return described, facts


def _read(described: Attributes, step: Step, sender: Sender, tags: Fields) -> _Context:
    own = _metadata(described, step)
    if step.convention.quoted:
        plain = ("ragmon.", "request_id", *sender.tag_keys, *sender.pipeline_keys)
        described |= {k: unquoted(one) for k, one in described.items() if k.startswith(plain)}
    if own:
        described = own | described
        tags = tags | {key: tag for key, tag in own.items() if not key.startswith(NOT_TAGS)}
    tags = tags | _tags(described, sender.tag_keys)
    usable = [pair for pair in tags.items() if type(pair[1]) in _SCALARS]
    return described, dict(usable[:MAX_TAGS]), name_in(described, _REQUEST_ID)


def identities(attributes: Attributes, layout: Layout) -> Fields:
    found: Fields = {}
    for key, field in layout.identities:
        if name := name_in(attributes, (key,), layout.convention.quoted):
            found.setdefault(field, name)
    return found


@lru_cache(4)
def _context_keys(tag_keys: Keys, pipeline_keys: Keys) -> frozenset[str]:
    fixed = ("metadata", GRAPH_STEP, *EMBEDDING_MODEL, *_REQUEST_ID)
    return frozenset((*fixed, *tag_keys, *pipeline_keys))


def _metadata(attributes: Attributes, step: Step) -> Fields:
    found = structured(attributes.get("metadata"))
    own = found if type(found) is dict else {}
    # Langfuse puts a tool's own arguments there.
    is_inner = not step.may_be_asked and step.role is SpanRole.OTHER
    for prefix in () if is_inner else step.convention.metadata:
        own |= {k[len(prefix) :]: _item(v) for k, v in attributes.items() if k.startswith(prefix)}
    return own


def _item(value: Any) -> Any:
    is_json = type(value) is str and value.startswith(('"', "[", "{"))
    return found if is_json and (found := structured(value)) is not None else value


def _tags(attributes: Attributes, tag_keys: Keys) -> Fields:
    tags = {}
    if not attributes.keys().isdisjoint(tag_keys):
        tags = {key: attributes[key] for key in tag_keys if key in attributes}
    # One search of all the keys is far quicker than a test of each.
    if TAG in "".join(attributes):
        tags |= {key[len(TAG) :]: tag for key, tag in attributes.items() if key.startswith(TAG)}
    return tags
