"""What a log record is.

Clean values are checked inside pydantic's core. Only a value that fails there reaches the Python
function that tidies its field, so that tolerance costs nothing on the common path.
"""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    model_validator,
)
from pydantic_core import CoreSchema, PydanticKnownError, core_schema

from monitor.field_names import EXTRA_FIELDS as EXTRA_FIELDS
from monitor.field_names import IDENTITY_FIELDS as IDENTITY_FIELDS
from monitor.limits import (
    MAX_ID_LENGTH,
    MAX_NAME_LENGTH,
    MAX_RESULTS,
    MAX_SCORE,
    MAX_SCORE_NAME_LENGTH,
    MAX_SCORES,
    MAX_TAGS,
)
from monitor.passages.ids import FAISS_PADDING, are_distinct
from monitor.passages.results import Results, completed
from monitor.tabular.reprs import shows_an_object

DEFAULT_PIPELINE = "default"

BESIDE_IDS = ("retrieval_scores", "retrieved_texts", "retrieved_sources")
RESULT_FIELDS = ("retrieved_doc_ids", *BESIDE_IDS)
"""In the order of `Results`."""
NAMED_FIELDS = ("tags", "answer_scores")
"""Objects whose entries can each have a column or a path of their own, as `tags.tenant`."""

# What `json.dumps(default=str)` makes of a retriever's results.
PRINTED = ("<", "page_content=", "Node ID: ", "Document(", "NodeWithScore(")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A time outside these is a placeholder or a broken clock, and would stretch every window.
EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
LATEST = datetime(2100, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class _Tidied:
    """Marks a field whose other spellings `tidy` turns into the clean one."""

    tidy: Callable[[Any], Any]
    expected: str

    def __get_pydantic_core_schema__(self, source: Any, build: GetCoreSchemaHandler) -> CoreSchema:
        clean = build(source)
        return core_schema.union_schema(
            [clean, core_schema.no_info_before_validator_function(self.tidy, clean)],
            mode="left_to_right",
            custom_error_type="unreadable",
            custom_error_message=f"must be {self.expected}",
        )


def _each(tidy: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda values: list(map(tidy, values)) if isinstance(values, list) else values


def _identifier(value: Any) -> Any:
    if type(value) is int:
        return str(value)
    if type(value) is float:
        # Past 2**53 a float has already lost digits, and would name another passage.
        if value.is_integer():
            return str(int(value)) if abs(value) <= 2**53 else value
        return repr(value) if math.isfinite(value) else None
    return None if value == "" else value


def _text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def _number(value: Any) -> Any:
    if type(value) not in (str, int, float):
        return value
    number = float(str(value).strip() or "nan")
    return number if math.isfinite(number) else None


def _duration(value: Any) -> Any:
    number = _number(value)
    # Loggers write -1 for a stage that was not timed.
    return None if isinstance(number, float) and number < 0 else number


def _instant(value: Any) -> Any:
    if isinstance(value, str):
        text = value.strip()
        if not re.fullmatch(r"\d{9,19}(\.\d+)?", text):
            iso = re.sub(r" ?(UTC|GMT|Z)$", "Z", text.upper())
            iso = re.sub(r" (?=[+-][\d:]+$)", "", iso)
            return datetime.fromisoformat(iso) if iso else None
        value = float(text) if "." in text else int(text)
    if type(value) in (int, float):
        for ticks_a_second in (1, 10**3, 10**6, 10**9):
            if 0 <= value < LATEST.timestamp() * ticks_a_second:
                return _EPOCH + timedelta(microseconds=value * 10**6 // ticks_a_second)
    return value


def _tags(value: Any) -> Any:
    if not isinstance(value, dict):
        return None if value == [] else value
    return {
        name: tag if isinstance(tag, str) else _identifier(tag) if _is_id(tag) else json.dumps(tag)
        for name, tag in value.items()
        if tag is not None and tag == tag
    }


def _is_id(value: Any) -> bool:
    return type(value) in (int, float) and isinstance(_identifier(value), str)


def _thumb(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return re.sub(r"^thumbs?[ _-]?", "", value.strip().lower()) or None


_Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
_Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
_AN_ID = f"a string or a whole number, of at most {MAX_ID_LENGTH:,} characters"
_A_NAME = f"a name of at most {MAX_NAME_LENGTH} characters"
_A_LIST = f"a list of at most {MAX_RESULTS:,}"
_ID_LIST = _Tidied(_each(_identifier), f"{_A_LIST} ids, each {_AN_ID}")
_SOURCE_LIST = _Tidied(
    _each(_identifier), f"{_A_LIST} names, each of at most {MAX_ID_LENGTH:,} characters"
)
_THUMB = _Tidied(_thumb, '"up" or "down"')
_Ids = Annotated[list[_Id | None], Field(max_length=MAX_RESULTS, fail_fast=True)]
_Scores = Annotated[list[float | None], Field(max_length=MAX_RESULTS, fail_fast=True)]
_Texts = Annotated[list[str | None], Field(max_length=MAX_RESULTS, fail_fast=True)]
_Time = Annotated[datetime, Field(strict=False, ge=EARLIEST, lt=LATEST)]
_Milliseconds = Annotated[
    Annotated[float, Field(ge=0)] | None, _Tidied(_duration, "a number of milliseconds")
]
_OptionalName = Annotated[_Name | None, _Tidied(_identifier, _A_NAME)]


class LogRecord(BaseModel):
    """One request to a RAG system. Fields that are not named here are kept in `extra`."""

    model_config = ConfigDict(
        extra="allow",
        strict=True,
        allow_inf_nan=False,
        cache_strings="keys",
        use_attribute_docstrings=True,
    )

    request_id: Annotated[_Id | None, _Tidied(_identifier, _AN_ID)] = None
    """Where absent, derived from the record's place in its source."""
    timestamp: Annotated[
        _Time | None,
        _Tidied(_instant, "ISO 8601 or epoch seconds, ms, µs or ns, in the years 2000 to 2099"),
    ] = None
    """No zone means UTC. Where absent: the Kafka record's time, else the time of arrival."""
    query: Annotated[str, _Tidied(_text, "text")]
    """The question, as sent to the retriever."""
    answer: Annotated[str | None, _Tidied(_text, "text")] = None
    """What the user was told."""
    retrieved_doc_ids: Annotated[_Ids | None, _ID_LIST] = None
    """Chunk ids, best first. Empty means that nothing was found. Texts can stand in for them."""
    retrieval_scores: Annotated[_Scores | None, _Tidied(_each(_number), f"{_A_LIST} numbers")] = (
        None
    )
    """One for each retrieved id. NaN and Infinity are stored as missing."""
    retrieved_texts: Annotated[_Texts | None, _Tidied(_each(_text), f"{_A_LIST} texts")] = None
    """One passage for each retrieved id."""
    retrieved_sources: Annotated[_Ids | None, _SOURCE_LIST] = None
    """For each passage, the document that it came from: a path, URL or title."""
    reranked_doc_ids: Annotated[_Ids | None, _ID_LIST] = None
    """The order after reranking. Where not empty, it is the final list."""
    retrieval_latency_ms: _Milliseconds = None
    """Time spent retrieving."""
    generation_latency_ms: _Milliseconds = None
    """Time spent generating the answer."""
    total_latency_ms: _Milliseconds = None
    """Time for the whole request."""
    embedding_model: _OptionalName = None
    """The model that embedded the query."""
    llm_model: _OptionalName = None
    """The model that wrote the answer."""
    pipeline: _OptionalName = None
    """Which RAG application; `default` where absent."""
    tags: Annotated[
        Annotated[dict[str, str], Field(max_length=MAX_TAGS)] | None,
        _Tidied(_tags, f"an object of at most {MAX_TAGS} names with their values"),
    ] = None
    """Strings to segment by, such as tenant or language."""
    feedback: Annotated[Literal["up", "down"] | None, _THUMB] = None
    """`up` or `down`."""

    @model_validator(mode="after")
    def _line_up_results(self) -> Self:
        """`ingest/column_checks.py` must know each case in which this does anything."""
        ids, texts = self.retrieved_doc_ids, self.retrieved_texts
        if ids is None and texts is None:
            raise PydanticKnownError("missing")
        if not ids and (ids is None or texts):
            self.retrieved_doc_ids = ids = [None] * len(texts or ())
        elif ids and ids[0] and ids[0].startswith(PRINTED) and shows_an_object(ids[0]):
            raise ValueError("retrieved_doc_ids holds printed Python objects. Log their ids")
        for name in BESIDE_IDS:
            values = self.__dict__[name]
            if values is not None and len(values) != len(ids):
                setattr(self, name, _absent(name, values, ids))
        if FAISS_PADDING in ids or (texts and not are_distinct(ids)):
            results = completed(Results(ids, *map(self.__dict__.get, BESIDE_IDS)))
            self.__dict__.update(zip(RESULT_FIELDS, results, strict=False))
        reranked = self.reranked_doc_ids
        if reranked and FAISS_PADDING in reranked:
            self.reranked_doc_ids = [doc_id for doc_id in reranked if doc_id != FAISS_PADDING]
        return self


def _absent(name: str, values: list[Any], ids: list[str | None]) -> Any:
    """An empty list means "not logged". Any other length cannot be matched to the ids."""
    if values:
        raise ValueError(f"{name} has {len(values)} values for {len(ids)} retrieved_doc_ids")
    return None


def _usable_scores(value: Any) -> dict[str, float] | None:
    """As `store.traffic.extra_fields` reads those of a request: the others are passed over."""
    scores = {}
    for name, score in value.items() if isinstance(value, dict) else ():
        with suppress(TypeError, ValueError, OverflowError):
            if 0 < len(name) <= MAX_SCORE_NAME_LENGTH and abs(float(score)) <= MAX_SCORE:
                scores[name] = float(score)
    return scores if 0 < len(scores) <= MAX_SCORES else None


class LateFeedback(BaseModel):
    """A thumb or answer scores for a request that was logged in another record."""

    model_config = ConfigDict(strict=True)

    request_id: Annotated[_Id, _Tidied(_identifier, _AN_ID)]
    feedback: Annotated[Literal["up", "down"] | None, _THUMB] = None
    answer_scores: Annotated[dict[str, float] | None, BeforeValidator(_usable_scores)] = None
    pipeline: _OptionalName = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.feedback or self.answer_scores:
            return self
        if "answer_scores" not in self.model_fields_set:
            raise ValueError(f"feedback: must be {_THUMB.expected}")
        raise ValueError(
            f"answer_scores: must be an object of 1 to {MAX_SCORES} names with their numbers, "
            f"each name of at most {MAX_SCORE_NAME_LENGTH} characters"
        )
