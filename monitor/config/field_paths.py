"""Where a log holds the fields that the settings name."""

from monitor.config.ingest import MappingSettings
from monitor.config.settings import Settings
from monitor.records import EXTRA_FIELDS, LogRecord


def mapped_paths(settings: MappingSettings) -> dict[str, tuple[str, ...]]:
    """The paths of each mapped field. A single tag is the field `tags.NAME`."""
    paths = {field: getattr(settings, field) for field in (*LogRecord.model_fields, *EXTRA_FIELDS)}
    if isinstance(settings.tags, dict):
        del paths["tags"]
        paths |= {f"tags.{name}": sources for name, sources in settings.tags.items()}
    return {field: sources for field, sources in paths.items() if sources}


def dropped_paths(settings: Settings) -> list[str]:
    """A field is dropped under the record's name for it and under the log's."""
    dropped, mapped = set(settings.privacy.drop), mapped_paths(settings.mapping)
    for field, paths in mapped.items():
        if {field, field.partition(".")[0], *paths} & set(settings.privacy.drop):
            dropped |= {field, *paths}
    if "query" in dropped:
        dropped |= {"original_query", *mapped.get("original_query", ())}
    return sorted(dropped - {"retrieved_doc_ids"})
