"""What each role may reach."""

from enum import StrEnum


class Role(StrEnum):
    INGEST = "ingest"
    VIEWER = "viewer"
    REVIEWER = "reviewer"
    ADMIN = "admin"


READING = ("GET", "HEAD")


def role_for(method: str, path: str) -> Role | None:
    """The role, besides admin, that may make the request. None where no token is needed."""
    if path in ("/sign-in", "/sign-out") or path.startswith("/static/"):
        return None
    if path in ("/v1/logs", "/v1/logs/check", "/v1/traces", "/v1/marks"):
        return Role.INGEST
    # Never a viewer's, since opening a request there keeps it from other reviewers.
    if path == "/review" or path.startswith("/review/"):
        return Role.REVIEWER
    return Role.VIEWER if method in READING else Role.ADMIN


def may_reach(role: str, method: str, path: str) -> bool:
    return role == Role.ADMIN or role_for(method, path) in (None, role)
