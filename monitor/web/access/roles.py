"""What each role may reach."""

from enum import StrEnum


class Role(StrEnum):
    INGEST = "ingest"
    REVIEWER = "reviewer"
    ADMIN = "admin"


def role_for(path: str) -> Role | None:
    """The role, besides admin, that reaches the path. None where no token is needed."""
    if path in ("/sign-in", "/sign-out") or path.startswith("/static/"):
        return None
    if path in ("/v1/logs", "/v1/logs/check", "/v1/traces", "/v1/marks"):
        return Role.INGEST
    return Role.REVIEWER if path == "/review" or path.startswith("/review/") else Role.ADMIN


def may_reach(role: str, path: str) -> bool:
    return role == Role.ADMIN or role_for(path) in (None, role)
