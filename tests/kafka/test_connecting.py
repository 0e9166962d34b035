import ssl

import pytest
from pydantic import ValidationError

from monitor.config.kafka import KafkaSettings
from monitor.config.loading import load_settings
from monitor.errors import RagmonError
from monitor.ingest.kafka.check import check
from tests.support.certificates import make_certificates
from tests.support.kafka import PASSWORD, USERNAME


def secured(source, protocol, **changes):
    broker = source.broker
    authority, certificate, key = broker.certificates
    settings = {"bootstrap_servers": broker.addresses[protocol], "security_protocol": protocol}
    if "SSL" in protocol:
        settings["ssl_cafile"] = authority
    if protocol == "SSL":
        settings |= {"ssl_certfile": certificate, "ssl_keyfile": key}
    if "SASL" in protocol:
        settings |= {"sasl_username": USERNAME, "sasl_password": PASSWORD}
    return source.configure(**(settings | changes))


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SSL", "PLAIN"),
        ("SASL_PLAINTEXT", "scram-sha-256"),
        ("SASL_SSL", "PLAIN"),
        ("SASL_SSL", "SCRAM-SHA-512"),
    ],
)
def test_records_are_read_over_tls_and_sasl(source, protocol, mechanism):
    source.send(range(2000))
    with secured(source, protocol, sasl_mechanism=mechanism):
        source.expect(range(2000))
    assert (
        check(source.ws.settings).partition(";")[0]
        == f"found {source.topic} (partitions: 2, records: about 2,000)"
    )


@pytest.mark.parametrize(
    ("protocol", "changes", "advice"),
    [
        ("SASL_SSL", {"sasl_password": "wrong-secret"}, "check kafka.sasl_username"),
        ("SASL_SSL", {"ssl_cafile": None}, "set kafka.ssl_cafile"),
        ("SSL", {"ssl_cafile": "absent.pem"}, "kafka.ssl_cafile: cannot use"),
        ("SSL", {"ssl_keyfile": None}, "kafka.ssl_certfile: cannot use"),
        ("PLAINTEXT", {"topic": "absent"}, "no topic absent"),
    ],
)
def test_a_check_that_fails_names_the_setting_to_change(source, protocol, changes, advice):
    with pytest.raises(RagmonError, match=advice) as failed:
        check(secured(source, protocol, **changes).ws.settings)
    assert "wrong-secret" not in str(failed.value)


def test_a_plain_private_authority_is_trusted_under_the_defaults_of_python_3_13(
    source, monkeypatch, tmp_path
):
    def strict(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    assert check(secured(source, "SSL").ws.settings).startswith("found")
    other = make_certificates(tmp_path).authority
    with pytest.raises(RagmonError, match=f"{other} must hold the authority"):
        check(secured(source, "SSL", ssl_cafile=other).ws.settings)
    by_name = source.broker.addresses["SSL"].replace("127.0.0.1", "localhost")
    with pytest.raises(RagmonError, match="a name that is in its certificate"):
        check(secured(source, "SSL", bootstrap_servers=by_name).ws.settings)


@pytest.mark.parametrize("written", ["a:1,[::1]:2", " a:1, [::1]:2,", '["a:1", "[::1]:2"]'])
def test_servers_are_a_list_or_separated_by_commas(monkeypatch, written):
    assert load_settings().kafka.bootstrap_servers == []
    monkeypatch.setenv("RAGMON_KAFKA__BOOTSTRAP_SERVERS", written)
    assert load_settings().kafka.bootstrap_servers == ["a:1", "[::1]:2"]


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"bootstrap_servers": "a:1;b:2"}, "host:port"),
        ({"bootstrap_servers": "a:90920"}, "host:port"),
        ({"topic": "logs,more"}, "name one topic"),
        ({"security_protocol": "SASL_SSL"}, "needs sasl_username"),
        ({"sasl_username": "a", "sasl_password": "b"}, "needs security_protocol"),
        ({"ssl_cafile": "ca.pem"}, "need security_protocol"),
        ({"topic": ""}, "name a topic"),
        ({"sasl_mechanism": "OAUTHBEARER"}, "need each other"),
        ({"sasl_mechanism": "AWS_MSK_IAM"}, "needs security_protocol SASL_SSL"),
        ({"oauth_extensions": {"pool": "a\x01auth=b"}}, "oauth_extensions.pool"),
        ({"topic": "logs", "otlp_topic": "logs"}, "different topics"),
    ],
)
def test_settings_that_cannot_work_are_refused(section, cause):
    with pytest.raises(ValidationError, match=cause):
        KafkaSettings(**section)
