"""The sentences that the command and the page share."""

from monitor.insights.gaps.results import MOST_GAPS, GapGroup, Signal, WeekGaps

_SIGNALS: dict[Signal, str] = {
    "empty": "empty results",
    "refusals": "refusals",
    "labels": "labels",
    "thumbs": "thumbs",
    "relevance": "relevance to the local model",
    "scores": "scores",
    "word_match": "word match",
}


def headline(found: WeekGaps) -> str:
    if not found.requests:
        return "No requests are stored for this week"
    if not found.signals:
        return "Nothing logged says which requests fail"
    confirmed = sum(gap.confirmed for gap in found.gaps)
    possible = len(found.gaps) - confirmed
    if not found.gaps:
        return "No subject stands out as failing"
    start = f"{confirmed or 'No'} confirmed gap{'s' * (confirmed > 1)}"
    return start + (f", and {possible} possible" if possible else "")


def basis(found: WeekGaps) -> str:
    if not found.requests:
        return "Choose another week."
    if not found.signals:
        return (
            "None came back empty or was refused. Log scores, passage texts or thumbs to see more."
        )
    text = f"From {found.requests:,} request{'s' * (found.requests > 1)}, by their "
    *others, last = (_SIGNALS[name] for name in found.signals)
    text += f"{', '.join(others)} and {last}." if others else f"{last}."
    if len(found.gaps) == MOST_GAPS:
        text += f" Only the first {MOST_GAPS} are listed."
    if found.grouped < found.requests:
        text += f" Counts are estimated from a weighted sample of {found.grouped:,}."
    return text


def trend(gap: GapGroup) -> str:
    known = [count for count in gap.earlier if count is not None]
    if not known:
        return "No earlier week to compare with"
    if not any(known):
        return "New: not seen in the weeks before" if gap.trend else "Not seen in the weeks before"
    usual = f"about {sum(known) / len(known):,.0f} a week before"
    return f"{gap.trend.capitalize()}: {usual}" if gap.trend else usual.capitalize()
