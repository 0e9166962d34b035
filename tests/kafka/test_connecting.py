import pytest
from pydantic import ValidationError

from monitor.config.kafka import KafkaSettings
from monitor.config.loading import load_settings
from monitor.errors import RagmonError
from monitor.ingest.kafka.check import check
from tests.support.kafka import PASSWORD, USERNAME


def secured(source, protocol, **changes):
    broker = source.broker
    settings = {"bootstrap_servers": broker.addresses[protocol], "security_protocol": protocol}
    if "SSL" in protocol:
        settings["ssl_cafile"] = broker.certificate
    if protocol == "SSL":
        settings |= {"ssl_certfile": broker.certificate, "ssl_keyfile": broker.key}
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
        check(source.ws.settings) == f"found {source.topic} (partitions: 2, records: about 2,000)"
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
        ({"topic": "logs", "otlp_topic": "logs"}, "different topics"),
    ],
)
def test_settings_that_cannot_work_are_refused(section, cause):
    with pytest.raises(ValidationError, match=cause):
        KafkaSettings(**section)
