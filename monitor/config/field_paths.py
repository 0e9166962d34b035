"""Where a log holds the fields that the settings name."""

from itertools import chain

from monitor.config.ingest import MappingSettings
from monitor.config.settings import Settings
from monitor.passages.presets import PRESETS
from monitor.tabular.rows import tag_in_header

TEXT_IN_RESULTS = frozenset(("retrieved_texts", "retrieved_sources"))


def paths_of(settings: MappingSettings, field: str) -> tuple[str, ...]:
    """Those that the settings give, and then their presets'."""
    preset = (PRESETS[name].record.paths.get(field, ()) for name in settings.preset)
    return tuple(dict.fromkeys(chain(getattr(settings, field), *preset)))


def mapped_paths(settings: MappingSettings) -> dict[str, tuple[str, ...]]:
    """The paths of each mapped field. A single tag is the field `tags.NAME`; likewise a score."""
    from monitor.records import EXTRA_FIELDS, NAMED_FIELDS, LogRecord

    fields = ("results", *LogRecord.model_fields, *EXTRA_FIELDS)
    paths = {field: paths_of(settings, field) for field in fields if field not in NAMED_FIELDS}
    for field in NAMED_FIELDS:
        if isinstance(given := getattr(settings, field), dict):
            paths |= {f"{field}.{name}": sources for name, sources in given.items()}
        else:
            paths[field] = given
    return {field: sources for field, sources in paths.items() if sources}


def dropped_paths(settings: Settings) -> list[str]:
    """A field is dropped under the record's name for it and under the log's."""
    if not settings.privacy.drop:
        return []
    dropped, mapped = set(settings.privacy.drop), mapped_paths(settings.mapping)
    if dropped.intersection(mapped.pop("results", ())):
        dropped |= TEXT_IN_RESULTS
    # The column `tags.Email` is stored as the tag `email`.
    dropped |= {f"tags.{name}" for path in dropped if (name := tag_in_header(path))}
    for field, paths in mapped.items():
        if {field, field.partition(".")[0], *paths} & set(settings.privacy.drop):
            dropped |= {field, *paths}
    if "query" in dropped:
        dropped |= {"original_query", *mapped.get("original_query", ())}
    return sorted(dropped - {"retrieved_doc_ids"})
