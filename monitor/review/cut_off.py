"""Whether a sheet's end is missing. Its last request would then lose marks without a word."""

import re
from collections import defaultdict
from collections.abc import Sequence

from monitor.errors import InputError
from monitor.review.matching import Matcher, key_of
from monitor.tabular.lists import split_list
from monitor.tabular.rows import Row, Table

_WHOLE_KEY = re.compile(r"k[0-9a-f]{12}-\d+", re.IGNORECASE)
_ID_LISTS = ("relevant_doc_ids", "missing_doc_ids")


def check_ending(table: Table, rows: Sequence[Row], matcher: Matcher, name: str) -> list[str]:
    """Refuses a file that is plainly cut off, and returns a warning where it may be."""
    last = rows[-1]
    lacks_rows = _lacks_last_rows(rows, matcher)
    if table.unended and (lacks_rows or _has_half_a_key(rows) or _has_half_an_id(last, matcher)):
        raise InputError(
            f"{name} is cut off in {last.where()}, so nothing was imported. Save or copy it again."
        )
    if lacks_rows:
        return [f"{name} ends part of the way through its last request. Was it cut off?"]
    if table.unended and _last_column(last) in (*_ID_LISTS, "notes"):
        return [f"{name} ends without a line break. Check that {last.where()} is whole."]
    return []


def _lacks_last_rows(rows: Sequence[Row], matcher: Matcher) -> bool:
    """A filter takes rows from anywhere, and a cut only from the end."""
    places = defaultdict[str, list[str]](list)
    for key, place in map(key_of, rows):
        places[key].append(place)
    exported = {
        key: [str(place) for place in range(len(request.shown_doc_ids) or 1)]
        for key in places
        if (request := matcher.keyed(key)) and not request.erasure
    }
    last = key_of(rows[-1])[0]
    short = [key for key in exported if len(places[key]) < len(exported[key])]
    only_last = short == [last] and len(exported) > 1
    return only_last and places[last] == exported[last][: len(places[last])]


def _has_half_a_key(rows: Sequence[Row]) -> bool:
    keyed = all(row.get("row_key") for row in rows[:-1]) and _last_column(rows[-1]) == "row_key"
    return keyed and not _WHOLE_KEY.fullmatch(rows[-1].get("row_key"))


def _has_half_an_id(row: Row, matcher: Matcher) -> bool:
    column = _last_column(row)
    if (
        column not in _ID_LISTS
        or matcher.is_erased(row)
        or not (listed := split_list(row.get(column)))
    ):
        return False
    shown = matcher.request(row).shown_doc_ids
    return listed[-1] not in shown and any(doc.startswith(listed[-1]) for doc in shown)


def _last_column(row: Row) -> str:
    return max(row.columns, key=row.columns.__getitem__)
