"""Looks at the start of a file, so that a wrong file gets one message and not a reject a line."""

from collections.abc import Callable, Iterator
from itertools import islice

from pydantic import ValidationError

from monitor.errors import InputError
from monitor.ingest.json_object import as_object
from monitor.ingest.parsing import RecordParser, lacking
from monitor.ingest.payloads import Payloads
from monitor.ingest.suggestions import mapping_hint

# So few records are kept as rejects, to be replayed once the mapping is right.
_SMALL_FILE = 1_000
_EXAMPLES = 20


def vetted(
    blocks: Iterator[Payloads], name: str, parser: RecordParser, warn: Callable[[str], None]
) -> Iterator[Payloads]:
    first = next((block for block in blocks if any(map(bytes.strip, block.data))), None)
    if first is None:
        warn(f"{name} has no records.")
        return
    if fault := _fault(first, name, parser):
        if len(first.data) > _SMALL_FILE or next(blocks, None):
            raise InputError(fault)
        warn(fault)
    yield first
    del first
    yield from blocks


def _fault(block: Payloads, name: str, parser: RecordParser) -> str:
    """What is wrong with every record of the block, where one cause explains them all."""
    first_reason, absent = "", set[str]()
    for position, payload in enumerate(block.data):
        if position in block.refused or not payload.strip():
            continue
        try:
            parser.parse(payload)
        except ValidationError as error:
            found = parser.second_look(payload, error)
            if not isinstance(found, str):
                return ""
            first_reason = first_reason or found
            absent |= lacking(error).keys()
        else:
            return ""
    examples = list(islice(filter(None, map(as_object, block.data)), _EXAMPLES))
    if absent and examples:
        return f"{name} lacks {' and '.join(sorted(absent))}. {mapping_hint(examples)}"
    if "list of objects" in first_reason:
        return f"{name} has its results as objects. {mapping_hint(examples)}"
    if first_reason and len(block.data) > _SMALL_FILE:
        return f"Not one of the first records of {name} can be read. The first: {first_reason}."
    return ""
