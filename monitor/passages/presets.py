"""What the field's tools write, as paths. A preset is named by the user or known by a signature."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from monitor.errors import InputError
from monitor.tabular.paths import FieldPath

_Signature = list[tuple[FieldPath, bool]]
"""Paths, each with whether it must be there or absent."""


class Shape:
    """Each signature lists paths that only this tool's objects have together. `!path` is absent,
    and `path[][]` a list. Each field lists paths, of which the first with a value is used.
    """

    def __init__(self, *signatures: str, **fields: str) -> None:
        self.paths = {field: tuple(paths.split()) for field, paths in fields.items()}
        self._parsed = {field: list(map(FieldPath.parse, own)) for field, own in self.paths.items()}
        self._signatures = [
            [(FieldPath.parse(path.lstrip("!")), path[0] != "!") for path in signature.split()]
            for signature in signatures
        ]

    @classmethod
    def of(cls, paths: Mapping[str, tuple[str, ...]]) -> "Shape":
        """For paths whose keys may hold spaces."""
        shape = cls()
        shape._parsed = {field: list(map(FieldPath.parse, own)) for field, own in paths.items()}
        return shape

    def left_to_check(self, keys: tuple[Any, ...]) -> list[_Signature]:
        """The signatures that an object with these keys could have, less what the keys settle."""
        return [
            [(path, wanted) for path, wanted in signature if not (wanted and path.is_among(keys))]
            for signature in self._signatures
            if all(path.starts_among(keys) for path, wanted in signature if wanted)
        ]

    def read(self, value: dict[str, Any]) -> dict[str, Any]:
        """The fields that it has."""
        found = {}
        for field, paths in self._parsed.items():
            for path in paths:
                if (part := path.find(value)) is not None:
                    found[field] = part
                    if not isinstance(part, str) or part:
                        break
        return found


_NOTHING = Shape()


@dataclass(frozen=True)
class Preset:
    result: Shape = _NOTHING
    """One passage or its metadata, to a result's usual names. `inside` holds more of its fields."""
    record: Shape = _NOTHING
    """A log record, a line of a run or a retriever's reply, to the fields of `[mapping]`."""
    case: Shape = _NOTHING
    """A case of a test set, to a golden set's fields. `unused` are kept from becoming tags."""
    by_id: Shape = _NOTHING
    """A test set that is one object, with a table by id for each field and one of `passages`."""
    columns: tuple[str, ...] = ()
    """Those of a table without a header."""
    joined_by: str | None = None
    """Stands between the texts of a list that is saved as one string."""
    text_prefix: re.Pattern[str] | None = None
    """Is put before a text, and may name its `source`."""


_ASKED = "query question"
_AZURE_SCORE = "@search.rerankerScore @search.reranker_score @search.score"
_BEDROCK_ID, _BEDROCK_URI = "x-amz-bedrock-kb-chunk-id", "x-amz-bedrock-kb-source-uri"
_BEDROCK_PLACES = ("web", "confluence", "sharePoint", "salesforce")


def _in_bedrock_metadata(key: str) -> str:
    return f"metadata.{key} source_metadata.{key} sourceMetadata.{key} {key}"


PRESETS: Mapping[str, Preset] = {
    "langchain": Preset(
        result=Shape("page_content", "pageContent", "lc kwargs", inside="kwargs"),
        record=Shape(
            "source_documents",
            "sourceDocuments",
            "input context[0].page_content",
            query=f"{_ASKED} input",
            answer="answer result",
            results="source_documents sourceDocuments context",
        ),
    ),
    "llamaindex": Preset(
        result=Shape(
            "node.id_",
            "id_",
            "__data__ __type__",
            inside="node __data__",
            # Its Bedrock retriever makes up a new id for each reply.
            chunk_id=f"metadata.sourceMetadata.{_BEDROCK_ID}",
            text="text_resource.text",
            doc_id="relationships.1.node_id relationships.SOURCE.node_id",
        ),
        record=Shape(
            "source_nodes",
            query=f"{_ASKED} query_str",
            answer="response",
            results="source_nodes",
        ),
        by_id=Shape(
            "queries corpus relevant_docs",
            "docstore/data",
            question="queries",
            relevant_doc_ids="relevant_docs",
            passages="corpus docstore/data",
        ),
    ),
    "haystack": Preset(
        result=Shape(
            "id content blob",
            "id content meta",
            chunk_id="id",
            text="content",
            doc_id="meta.source_id source_id",
        ),
        record=Shape(
            "answer_builder.answers[0].documents",
            "retriever.documents",
            "data query documents meta",
            query=f"{_ASKED} answer_builder.answers[0].query",
            answer="answer_builder.answers[0].data llm.replies[0] generator.replies[0] data",
            results="retriever.documents answer_builder.answers[0].documents documents",
        ),
    ),
    "chroma": Preset(
        record=Shape(
            "ids[0][][] !ids[1]",
            query=f"{_ASKED} query_texts[0]",
            retrieved_doc_ids="ids[0]",
            retrieval_scores="distances[0]",
            retrieved_texts="documents[0]",
            retrieved_sources="metadatas[0]",
        ),
    ),
    "azure": Preset(
        result=Shape(
            *_AZURE_SCORE.split(),
            score=_AZURE_SCORE,
            source="sourcefile filepath metadata_storage_path metadata_storage_name",
        ),
        record=Shape(
            "value[0].@search.score",
            "value @odata.context",
            "value @odata.count",
            query=f"{_ASKED} search search_text",
            results="value",
        ),
    ),
    "bedrock": Preset(
        result=Shape(
            "content.text metadata",
            "content.text score",
            "location.type content.type",
            "location.s3Location",
            *(f"location.{place}Location" for place in _BEDROCK_PLACES),
            *_in_bedrock_metadata(_BEDROCK_ID).split(),
            chunk_id=_in_bedrock_metadata(_BEDROCK_ID),
            text="content.text",
            source=" ".join(
                [
                    "location.s3Location.uri",
                    *(f"location.{place}Location.url" for place in _BEDROCK_PLACES),
                    _in_bedrock_metadata(_BEDROCK_URI),
                ]
            ),
        ),
        record=Shape(
            "retrievalResults",
            "citations output.text",
            query=f"{_ASKED} retrievalQuery.text input.text",
            answer="output.text",
            session_id="sessionId",
            results="retrievalResults citations[].retrievedReferences",
        ),
    ),
    "openinference": Preset(
        result=Shape(
            "document.id",
            "document.content",
            chunk_id="document.id",
            text="document.content",
            score="document.score",
            metadata="document.metadata",
        ),
    ),
    "ragas": Preset(
        record=Shape(
            "user_input retrieved_contexts",
            "user_input retrieved_context_ids",
            "question contexts answer",
            query="user_input question",
            answer="response answer",
            retrieved_doc_ids="retrieved_context_ids",
            retrieved_texts="retrieved_contexts contexts",
        ),
        case=Shape(
            "user_input reference_contexts",
            "user_input reference_context_ids",
            "question contexts evolution_type",
            "question contexts ground_truths",
            "question ground_truth_context",
            relevant_texts="ground_truth_context",
            reference_answer="ground_truths[0] ground_truth[0]",
            unused="response retrieved_contexts retrieved_context_ids episode_done ground_truths "
            "ground_truth_context",
        ),
        text_prefix=re.compile(r"<\d+-hop>\s*"),
    ),
    "deepeval": Preset(
        record=Shape(
            "input actual_output retrieval_context",
            query="input",
            answer="actual_output",
            retrieved_texts="retrieval_context",
        ),
        case=Shape(
            "input expected_output context",
            tags="additional_metadata",
            metadata="custom_column_key_values",
            unused="actual_output name tools_called expected_tools token_cost input_token_count "
            "output_token_count expectations additional_metadata custom_column_key_values",
        ),
        joined_by="|",
        text_prefix=re.compile(r"deepeval_source=(?P<source>.*?),deepeval_context="),
    ),
    "ranx": Preset(columns=("q_id", "doc_id", "score")),
    "msmarco": Preset(columns=("query_id", "doc_id", "rank")),
    "qrels": Preset(columns=("query_id", "doc_id", "grade")),
    "fluent-bit": Preset(
        record=Shape(record="log log_processed message", timestamp="timestamp time @timestamp date")
    ),
    "vector": Preset(record=Shape(record="message", timestamp="timestamp")),
}


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. There are: {', '.join(PRESETS)}.")
    return PRESETS[name]


Part = Literal["result", "record", "case", "by_id"]


def recognised(part: Part, value: dict[str, Any]) -> str | None:
    """The name of the preset whose signature this object has. None if several have."""
    found = None
    for name, signature in _candidates(part, tuple(value)):
        for path, wanted in signature:
            if path.is_in(value) != wanted:
                break
        else:
            if found not in (None, name):
                return None
            found = name
    return found


# It is asked of every result, and a file has few layouts.
@lru_cache(512)
def _candidates(part: Part, keys: tuple[Any, ...]) -> list[tuple[str, _Signature]]:
    shapes: dict[str, Shape] = {name: getattr(preset, part) for name, preset in PRESETS.items()}
    return [(name, left) for name, shape in shapes.items() for left in shape.left_to_check(keys)]
