"""A stand-in Schema Registry, which Confluent's own serializers register their schemas with."""

import json
import re
from base64 import b64encode
from urllib.parse import unquote, urlsplit
from uuid import UUID

from tests.support.json_service import JsonService


class RegistryStandIn(JsonService):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.schemas = []
        self.versions = {}
        # Set to the Authorization header that every request must have.
        self.authorization = None

    def require_login(self, username, password):
        self.authorization = "Basic " + b64encode(f"{username}:{password}".encode()).decode()

    def register(self, subject, schema):
        known = next((one for one in self.schemas if schema.items() <= one.items()), None)
        if not known:
            number = len(self.schemas) + 1
            self.schemas.append(known := schema | {"id": number, "guid": str(UUID(int=number))})
        versions = self.versions.setdefault(subject, [])
        if known not in versions:
            versions.append(known)
        return known | {"subject": subject, "version": versions.index(known) + 1}

    def answer(self, path, headers, body):
        if self.authorization and not (headers["Authorization"] or "").startswith(
            self.authorization
        ):
            return 401, {"error_code": 401, "message": "Unauthorized"}
        path = urlsplit(path).path
        if path == "/schemas/types":
            return 200, ["JSON", "PROTOBUF", "AVRO"]
        if asked := re.fullmatch(r"/schemas/(id|guid)s/(.+)", path):
            found = [one for one in self.schemas if str(one[asked[1]]) == asked[2]]
            return (200, found[0]) if found else (404, {"error_code": 40403})
        if asked := re.fullmatch(r"/subjects/([^/]+)(?:/versions(?:/(\d+))?)?", path):
            if body:
                return 200, self.register(unquote(asked[1]), json.loads(body))
            found = self.versions.get(unquote(asked[1]), [])[int(asked[2]) - 1 :]
            return (200, found[0]) if found else (404, {"error_code": 40401})
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
