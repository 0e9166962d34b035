"""The settings that decide results which everyone shares, as plain values by dotted name."""

from collections.abc import Mapping
from typing import Any
from zoneinfo import ZoneInfo

from monitor.config.field_paths import dropped_paths
from monitor.config.settings import Settings

Values = dict[str, Any]

ZONE, PATTERNS = "schedule.timezone", "privacy.patterns"
PRIVACY = ("privacy.redact", PATTERNS, "privacy.drop")
VERDICT_RULES = (
    "review.rule",
    "review.drop_threshold",
    "review.baseline_weeks",
    "judge.min_scored",
)
# Where the daemon listens, for links.
ADDRESS = ("http.host", "http.port", "http.public_url", "http.require_tokens")
SHARED = (
    *(ZONE, "review.schedule", "review.sample_size", "review.due_days", *VERDICT_RULES),
    *("judge.min_kappa", "scores.kind", "scores.pipelines", *PRIVACY, *ADDRESS),
)


def shared_values(settings: Settings, *, given_only: bool = False) -> Values:
    """With `given_only`, those that a file or variable names, even as the default."""
    # Under the log's names too, which a command without the mapping could not work out.
    plain = {"privacy.drop": dropped_paths(settings), ZONE: settings.schedule.timezone.key}
    values = {}
    for name in SHARED:
        section, key = name.split(".")
        if not given_only or key in getattr(settings, section).model_fields_set:
            value = plain.get(name, getattr(getattr(settings, section), key))
            values[name] = list(value) if isinstance(value, tuple) else value
    return values


def with_values(settings: Settings, values: Mapping[str, Any]) -> Settings:
    sections: dict[str, Values] = {}
    for name, value in values.items():
        section, key = name.split(".")
        typed = tuple(value) if isinstance(value, list) else value
        sections.setdefault(section, {})[key] = ZoneInfo(value) if name == ZONE else typed
    changed = {
        name: getattr(settings, name).model_copy(update=own) for name, own in sections.items()
    }
    return settings.model_copy(update=changed)
