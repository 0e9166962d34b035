"""A passage, as far as it is known."""

from dataclasses import dataclass


# Not frozen: a large run makes millions, and that would take four times as long.
@dataclass(slots=True)
class Passage:
    id: str = ""
    """Empty where it has none. With a text, one is then derived from that."""
    score: float | None = None
    text: str | None = None
    tenant: str | None = None
    source: str | None = None
    """The document that it was cut from: a path, URL or title."""
    title: str | None = None
    text_hash: int | None = None
    """Of the text as it was stored or labelled. It may be known where the text is not."""
