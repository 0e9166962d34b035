"""What a weekly message says of gaps and documents: counts and links, and nobody's words."""

import logging
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from monitor.insights.documents.operations import weekly_documents
from monitor.insights.documents.wording import counts
from monitor.insights.gaps.operations import weekly_gaps
from monitor.insights.gaps.wording import headline
from monitor.weeks import Week
from monitor.workspace import Workspace

log = logging.getLogger(__name__)


def insight_links(pipeline: str, week: Week) -> list[tuple[str, str]]:
    query = urlencode({"pipeline": pipeline, "week": str(week)})
    return [(f"See the {page}", f"/{page}?{query}") for page in ("gaps", "documents")]


def insight_counts(ws: Workspace, pipeline: str, week: Week) -> list[str]:
    """It reads the week's traffic, so call it outside any transaction."""

    def line(subject: str) -> str:
        try:
            return COUNTS[subject](ws, pipeline, week)
        except Exception:
            # The message matters more than this part of it.
            log.exception("Could not count the week's %s", subject)
            return f"The {subject} could not be counted. The log says why."

    # The documents are ranked while another process groups the questions.
    with ThreadPoolExecutor(thread_name_prefix="counts") as threads:
        return list(threads.map(line, COUNTS))


def _gaps(ws: Workspace, pipeline: str, week: Week) -> str:
    found = weekly_gaps(ws, pipeline, week, roughly=True)
    failing = sum(gap.failing for gap in found.gaps if gap.confirmed)
    cost = f" About {failing:,} requests fail in the confirmed ones." if failing else ""
    return f"Unanswered subjects: {headline(found).lower()}.{cost}"


def _documents(ws: Workspace, pipeline: str, week: Week) -> str:
    return counts(weekly_documents(ws, pipeline, week))


COUNTS = {"gaps": _gaps, "documents": _documents}
