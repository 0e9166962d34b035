"""The fields that are stored in `extra`, in SQL. A user or session may also be a tag."""

from monitor.field_names import IDENTITY_FIELDS
from monitor.limits import MAX_SCORE, MAX_SCORE_NAME_LENGTH

MAY_HAVE_SCORES = """contains(extra, '"answer_scores"')"""
# What is no number is passed over, and stays in `extra`.
_ANSWER_SCORES = f"""
    CASE WHEN {MAY_HAVE_SCORES} THEN nullif(map_from_entries(list_filter(
        map_entries(
            json_transform(extra, '{{"answer_scores": "MAP(VARCHAR, DOUBLE)"}}').answer_scores
        ),
        lambda score: abs(score.value) <= {MAX_SCORE}
            AND length(score.key) BETWEEN 1 AND {MAX_SCORE_NAME_LENGTH}
    )), MAP {{}}) END
"""


def column(field: str) -> str:
    return f"{value(field)} AS {field}"


def equals(field: str, parameter: str) -> str:
    # Looking for the text first spares parsing the JSON of nearly every request.
    in_extra = f"contains(extra, (to_json({parameter}::VARCHAR)::VARCHAR)[2:-2])"
    possible = f"{in_extra} OR list_contains(map_values(tags), {parameter})"
    return f"CASE WHEN {possible} THEN {value(field)} = {parameter} ELSE false END"


def value(field: str) -> str:
    if field == "answer_scores":
        return _ANSWER_SCORES
    if field not in IDENTITY_FIELDS:
        return f"if(json_type(extra, '{field}') = 'VARCHAR', nullif(extra->>'{field}', ''), NULL)"
    # OpenTelemetry's name, as in `user.id`, is a tag where `otlp.tag_attributes` lists it.
    dotted = field.replace("_", ".")
    return f"coalesce(nullif(extra->>'{field}', ''), tags['{field}'], tags['{dotted}'])"
