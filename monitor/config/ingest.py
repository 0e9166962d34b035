"""How logs and spans are read, and what is removed from them before they are stored."""

import json
import re
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator
from pydantic_settings import NoDecode

from monitor.config.section import SettingsTable
from monitor.passages.presets import PRESETS
from monitor.passages.results import PASSAGE_ID

_PATH = re.compile(r"[^.\[\]]+(\.[^.\[\]]+|\[(\*?|-?\d{1,9})\])*")


def _checked_path(path: str) -> str:
    path = path.strip().removeprefix("$.")
    if not _PATH.fullmatch(path):
        raise ValueError(f"{path!r} is not a path such as input.question or results[].id")
    return path


def _listed(value: object) -> object:
    """One item may stand for a list. In an environment variable, a list is JSON."""
    if isinstance(value, str):
        return json.loads(value) if re.match(r'\s*\[\s*["\]]', value) else [value]
    return value


def _with_commas(value: object) -> object:
    items = _listed(value)
    if isinstance(value, str) and items == [value]:
        return [item.strip() for item in value.split(",") if item.strip()]
    return items


_Path = Annotated[str, AfterValidator(_checked_path)]
Paths = Annotated[tuple[_Path, ...], NoDecode, BeforeValidator(_listed)]
_Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_with_commas)]
Redactable = Literal["email", "phone", "card"]


class MappingSettings(SettingsTable):
    """Where your logs hold each field: a path such as `input.question` or `results[].id`, or a
    list of paths, of which the first with a value is used."""

    preset: _Names = ()
    """The [presets](presets.md) whose paths are tried after those below, such as `langchain`."""
    record: Paths = ()
    """The path of the record inside a log shipper's envelope. The other paths start there."""
    request_id: Paths = ()
    """The path of the request's id."""
    timestamp: Paths = ()
    """The path of the request's time."""
    query: Paths = ()
    """The path of the question."""
    original_query: Paths = ()
    """The path of what the user typed, where the question is a rewrite of it."""
    answer: Paths = ()
    """The path of the answer."""
    results: Paths = ()
    """The path of a list of results as objects, which gives ids, scores, texts and sources."""
    retrieved_doc_ids: Paths = ()
    """The path of the retrieved ids, such as `results[].id`."""
    retrieval_scores: Paths = ()
    """The path of their scores, such as `results[].score`."""
    retrieved_texts: Paths = ()
    """The path of their texts, such as `results[].text`."""
    retrieved_sources: Paths = ()
    """The path of the documents that they came from, such as `results[].metadata.source`."""
    reranked_doc_ids: Paths = ()
    """The path of the ids after reranking."""
    retrieval_latency_ms: Paths = ()
    """The path of the time spent retrieving."""
    generation_latency_ms: Paths = ()
    """The path of the time spent generating."""
    total_latency_ms: Paths = ()
    """The path of the time for the whole request."""
    embedding_model: Paths = ()
    """The path of the embedding model's name."""
    llm_model: Paths = ()
    """The path of the answering model's name."""
    pipeline: Paths = ()
    """The path of the application's name."""
    feedback: Paths = ()
    """The path of the user's thumb."""
    user_id: Paths = ()
    """The path of the id of whoever asked."""
    session_id: Paths = ()
    """The path of the conversation's id."""
    tags: Annotated[dict[str, Paths] | Paths, NoDecode] = ()
    """A path for each tag, such as `{ tenant = "user.org" }`, or the path of an object of tags."""
    answer_scores: Annotated[dict[str, Paths] | Paths, NoDecode] = ()
    """A path for each score, such as `{ tone = "eval.tone" }`, or the path of an object of them."""
    latency_unit: Literal["s", "ms", "us", "ns"] = "ms"
    """The unit of the latencies at the paths above: `s`, `ms`, `us` or `ns`."""
    timestamp_format: str | None = None
    """A `strptime` format, such as `%d/%m/%Y %H:%M:%S`, for times that are not ISO 8601."""
    decimal_mark: Literal[".", ","] | None = None
    """`.` or `,`: settles what a number written as `1,234` means."""

    @field_validator("preset")
    @classmethod
    def _known_presets(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        known = [name for name, preset in PRESETS.items() if preset.record.paths]
        if not set(names) <= set(known):
            raise ValueError(f"the presets for logs are {', '.join(known)}")
        return names

    @field_validator("tags", "answer_scores", mode="before")
    @classmethod
    def _table_in_a_variable(cls, value: object) -> object:
        return json.loads(value) if isinstance(value, str) and value.startswith("{") else value

    @field_validator("timestamp_format")
    @classmethod
    def _names_a_day(cls, form: str | None) -> str | None:
        day = datetime(2031, 11, 23, tzinfo=UTC)
        try:
            if form is None or datetime.strptime(day.strftime(form), form).date() == day.date():  # noqa: DTZ007
                return form
        except (ValueError, re.error):
            pass
        raise ValueError("must be a strptime format with year, month and day, as %d/%m/%Y %H:%M")


class PrivacySettings(SettingsTable):
    """What is removed before anything is stored, rejects and spans included."""

    redact: Annotated[tuple[Redactable, ...], NoDecode, BeforeValidator(_with_commas)] = ()
    """Any of `email`, `phone` and `card`. Each is replaced by its name, as in `[email]`."""
    patterns: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_listed)] = ()
    """Python regular expressions whose matches are replaced by `[redacted]`."""
    drop: Annotated[tuple[_Path, ...], NoDecode, BeforeValidator(_with_commas)] = ()
    """Fields or paths that are never stored, such as `answer`, `tags.user` or `client.ip`."""

    @field_validator("patterns")
    @classmethod
    def _compile(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for number, pattern in enumerate(patterns, 1):
            try:
                if re.match(pattern, ""):
                    raise ValueError(f"pattern {number} matches the empty text")
            except re.error as error:
                raise ValueError(f"pattern {number} is not a regular expression: {error}") from None
        return patterns

    @field_validator("drop")
    @classmethod
    def _leaves_a_record(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        if "retrieved_doc_ids" in paths:
            raise ValueError("retrieved_doc_ids cannot be dropped: every figure rests on it")
        return paths


class OtlpSettings(SettingsTable):
    """How OpenTelemetry spans become requests. An attribute is looked for on the span, in its
    OpenInference `metadata`, and on its resource, in that order."""

    pipeline_attributes: _Names = ("ragmon.pipeline", "service.name")
    """The first of these that the retriever's span has names the pipeline."""
    tag_attributes: _Names = (
        "service.version",
        "deployment.environment.name",
        "deployment.environment",
        "gen_ai.data_source.id",
    )
    """Attributes that become tags, beside `ragmon.tags.*` and the OpenInference `metadata`."""
    doc_id_keys: _Names = PASSAGE_ID
    """For a document without an id, the keys of its metadata that may hold one."""
    wait_minutes: int = Field(default=60, ge=1, le=10_080)
    """How long after a trace's latest span another one can still complete its requests."""
