"""A request's user and session in SQL, whether they were logged as fields or as tags."""


def column(field: str) -> str:
    return f"{_value(field)} AS {field}"


def equals(field: str, parameter: str) -> str:
    # Looking for the text first spares parsing the JSON of nearly every request.
    in_extra = f"contains(extra, (to_json({parameter}::VARCHAR)::VARCHAR)[2:-2])"
    possible = f"{in_extra} OR list_contains(map_values(tags), {parameter})"
    return f"CASE WHEN {possible} THEN {_value(field)} = {parameter} ELSE false END"


def _value(field: str) -> str:
    """OpenTelemetry's name, as in `user.id`, is a tag where `otlp.tag_attributes` lists it."""
    dotted = field.replace("_", ".")
    return f"coalesce(nullif(extra->>'{field}', ''), tags['{field}'], tags['{dotted}'])"
