"""OAUTHBEARER on the real broker, and MSK's IAM with made-up keys."""

import os

import pytest

from monitor.errors import RagmonError
from monitor.ingest.kafka.check import check
from tests.support import msk
from tests.support.daemon import eventually
from tests.support.sign_in import CLIENT_ID, CLIENT_SECRET, IdentityProvider


@pytest.fixture
def provider():
    with IdentityProvider() as running:
        yield running


def with_oauth(source, provider, **changes):
    settings = {
        "bootstrap_servers": source.broker.addresses["SASL_SSL"],
        "security_protocol": "SASL_SSL",
        "ssl_cafile": source.broker.certificates.authority,
        "sasl_mechanism": "oauthbearer",
        "sasl_username": CLIENT_ID,
        "sasl_password": CLIENT_SECRET,
        "oauth_token_url": f"{provider.url}/{source.topic}/token",
        "oauth_extensions": {"logicalCluster": "lkc-1"},
    }
    return source.configure(**(settings | changes))


def test_reading_outlives_its_tokens_and_an_outage_of_their_provider(source, provider, caplog):
    provider.lifetime = 3
    source.send(range(5))
    with with_oauth(source, provider):
        source.expect(range(5))
        asked = len(provider.paths)
        eventually(lambda: len(provider.paths) >= asked + 2)
        source.send(range(5, 10))
        source.expect(range(10))
        assert not [one for one in caplog.records if one.name.startswith("monitor")]
        provider.failure = 503, {}
        source.wait_for_status(lambda status: "No token for Kafka" in (status.problem or ""))
        source.send(range(10, 15))
        provider.failure = None
        source.expect(range(15))


def test_a_token_is_reused_and_the_secret_may_go_in_the_form(source, provider):
    provider.secret_in_form = True
    for _ in range(2):
        assert check(with_oauth(source, provider).ws.settings).startswith("found")
    assert len(provider.paths) == 2


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"sasl_password": "wrong-secret"}, r"HTTP 401, invalid_client\); check"),
        ({"oauth_audience": "another"}, "the broker does not take the token"),
    ],
)
def test_a_refusal_says_who_refused(source, provider, changes, advice):
    with pytest.raises(RagmonError, match=advice) as failed:
        check(with_oauth(source, provider, **changes).ws.settings)
    assert "wrong-secret" not in str(failed.value)


@pytest.fixture
def on_msk(source, monkeypatch):
    """botocore is left no source of credentials but the variables set here."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", msk.ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", msk.SECRET_KEY)
    monkeypatch.setenv("AWS_DEFAULT_REGION", msk.REGION)
    with msk.IamListener(source.broker) as listener:
        yield source.configure(
            bootstrap_servers=listener.servers,
            security_protocol="SASL_SSL",
            ssl_cafile=source.broker.certificates.authority,
            sasl_mechanism="AWS_MSK_IAM",
        )


def test_records_are_read_with_an_aws_signature(on_msk):
    on_msk.send(range(5))
    with on_msk:
        on_msk.expect(range(5))


def test_what_aws_lacks_is_named(on_msk, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-made-up-secret")
    with pytest.raises(RagmonError, match="allow this AWS identity"):
        check(on_msk.ws.settings)
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(RagmonError, match="cannot get AWS credentials"):
        check(on_msk.ws.settings)
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    with pytest.raises(RagmonError, match="set AWS_DEFAULT_REGION"):
        check(on_msk.ws.settings)
