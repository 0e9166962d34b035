"""Looks at the start of a file, so that a wrong file gets one message and not a reject a line."""

from collections.abc import Callable, Iterator
from itertools import chain, islice

from pydantic import ValidationError

from monitor.errors import InputError
from monitor.ingest.json_object import as_object
from monitor.ingest.otlp.files import only_traces
from monitor.ingest.parsing import RecordParser, lacking
from monitor.ingest.payloads import Payloads
from monitor.ingest.suggestions import mapping_hint
from monitor.records import LogRecord

# So few records are kept as rejects, to be replayed once the mapping is right.
_SMALL_FILE = 1_000
_EXAMPLES = 20
_EXAMPLE_BYTES = 256 * 1024


def vetted(
    blocks: Iterator[Payloads], name: str, parser: RecordParser, warn: Callable[[str], None]
) -> Iterator[Payloads]:
    first = next((block for block in blocks if any(map(bytes.strip, block.data))), None)
    if first is None:
        warn(f"{name} has no records.")
        return
    if first.source == "otlp":
        yield from only_traces(chain([first], blocks), name, warn)
        return
    if fault := _fault(first, name, parser):
        if len(first.data) > _SMALL_FILE or next(blocks, None):
            raise InputError(fault)
        warn(fault)
    yield first
    del first
    yield from blocks


def _fault(block: Payloads, name: str, parser: RecordParser) -> str:
    """What is wrong with the records of the block, where one cause explains them all."""
    first_reason, absent, failed, misses = "", set[str](), 0, 0
    for position, payload in enumerate(block.data):
        if position in block.refused or not payload.strip():
            continue
        try:
            found: object = parser.parse(payload)
        except ValidationError as error:
            if isinstance(found := parser.second_look(payload, error), str):
                first_reason, failed = first_reason or found, failed + 1
                absent.update(field for field in lacking(error) if f"{field}: " in found)
                continue
        # An empty list is read even where no list with results in it is.
        if not isinstance(found, LogRecord) or found.retrieved_doc_ids:
            return ""
        misses += 1
    if failed <= misses:
        return ""
    examples = _examples(block)
    if absent and examples:
        return f"{name} lacks {' and '.join(sorted(absent))}. {mapping_hint(examples, parser)}"
    if "list of objects" in first_reason:
        return f"{name} has results of another shape. {mapping_hint(examples, parser)}"
    if not misses and len(block.data) > _SMALL_FILE:
        return f"Not one of the first records of {name} can be read. The first: {first_reason}."
    return ""


def _examples(block: Payloads) -> list[bytes]:
    """Few and small enough to be read once for each mapping that is tried."""
    examples = list(islice(filter(as_object, block.data), _EXAMPLES))
    while len(examples) > 1 and sum(map(len, examples)) > _EXAMPLE_BYTES:
        examples.pop()
    return examples
