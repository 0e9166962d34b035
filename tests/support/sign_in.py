"""A stand-in identity provider. The real broker verifies the tokens that it signs."""

import json
import time
from base64 import b64encode
from functools import cache
from urllib.parse import parse_qsl, quote_plus

from tests.support.json_service import JsonService

AUDIENCE, ISSUER = "kafka", "test-provider"
CLIENT_ID, CLIENT_SECRET = "ragmon", "client+secret:&="


@cache
def _key():
    from joserfc.jwk import ECKey

    return ECKey.generate_key("P-256", {"kid": "1"})


def public_keys():
    return json.dumps({"keys": [_key().as_dict(private=False)]})


class IdentityProvider(JsonService):
    lifetime = 600
    secret_in_form = False

    def answer(self, path, headers, body):
        from joserfc import jwt

        form = dict(parse_qsl(body.decode()))
        basic = b64encode(f"{CLIENT_ID}:{quote_plus(CLIENT_SECRET)}".encode()).decode()
        known = headers["Authorization"] == f"Basic {basic}"
        if self.secret_in_form:
            known = (form.get("client_id"), form.get("client_secret")) == (CLIENT_ID, CLIENT_SECRET)
        if not known or form["grant_type"] != "client_credentials":
            return 401, {"error": "invalid_client", "error_description": body.decode()}
        now = int(time.time())
        claims = {"sub": CLIENT_ID, "iss": ISSUER, "aud": form.get("audience", AUDIENCE)}
        claims |= {"scope": form.get("scope", "read"), "iat": now, "exp": now + self.lifetime + 1}
        token = jwt.encode({"alg": "ES256", "kid": "1"}, claims, _key())
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}
