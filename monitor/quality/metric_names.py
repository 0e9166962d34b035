"""The names of the figures that a gate can hold to a limit."""

import re
from collections.abc import Mapping

from monitor.quality.grades import HIGHER_IS_BETTER, LOWER_IS_BETTER

RANKING_METRIC = re.compile(r"mrr|(recall|precision|hit_rate|ndcg|mrr)@[1-9][0-9]{0,5}")
DOCUMENT_METRIC = re.compile(r"document_(recall@[1-9][0-9]{0,5})")
COUNTS = ("errors", "tenant_leaks", "set_aside")
DEFAULT_MAX_DROP = 0.03


def checked_limits(limits: Mapping[str, float], *, ceilings: bool) -> dict[str, float]:
    """The same floors or ceilings with their names in lower case. Raises ValueError."""
    checked = {name.strip().lower().replace("-", "_"): limit for name, limit in limits.items()}
    named = ("false_confidence", *LOWER_IS_BETTER, *COUNTS) if ceilings else HIGHER_IS_BETTER
    for name, limit in checked.items():
        is_ranking = RANKING_METRIC.fullmatch(name) or DOCUMENT_METRIC.fullmatch(name)
        if name not in named and (ceilings or not is_ranking):
            ranking = () if ceilings else ("recall@K", "precision@K", "hit_rate@K", "ndcg@K", "mrr")
            kind = "ceiling" if ceilings else "floor"
            raise ValueError(f"{name!r} cannot have a {kind}. Use {', '.join((*ranking, *named))}")
        if not (limit >= 0 and (limit <= 1 or name in COUNTS)):
            allowed = "0 or more" if name in COUNTS else "between 0 and 1"
            raise ValueError(f"The limit for {name} must be {allowed}, not {limit:g}")
    return checked
