"""Schema Registry framing, from the real serializers' bytes to the store."""

import json
import random
from datetime import UTC, datetime
from decimal import Decimal
from io import BytesIO
from uuid import UUID

import fastavro
import pytest
from confluent_kafka.schema_registry.common.protobuf import decimal_to_protobuf
from google.protobuf.duration_pb2 import Duration
from google.protobuf.struct_pb2 import Struct
from google.protobuf.wrappers_pb2 import Int32Value
from google.type.date_pb2 import Date

from monitor.config.settings import Settings
from monitor.ingest.kafka.status import status
from monitor.ingest.payloads import Payloads
from monitor.ingest.replay import replay, replay_step
from monitor.ingest.schemas.framing import Unframer
from monitor.ingest.schemas.registry import Registry, SchemasUnavailable
from monitor.subjects import USER, Mentions, Term
from tests.support.certificates import make_certificates
from tests.support.daemon import eventually
from tests.support.registry import RegistryStandIn
from tests.support.serializers import FORMATS, MAPPING, PROTO_HIT, PROTO_LOG, serializer
from tests.support.sign_in import CLIENT_ID, CLIENT_SECRET, IdentityProvider
from tests.support.workspace import configured

ASKED_AT = datetime(2026, 3, 2, 12, 0, 0, 123456, UTC)
HITS = [{"id": "007", "score": 0.5}, {"id": "b", "score": 0.0}]


@pytest.fixture
def registry():
    with RegistryStandIn() as running:
        yield running


def reading(source, url, **sections):
    kafka = source.ws.settings.kafka
    sections |= {"schema_registry": {"url": url}, "mapping": MAPPING}
    source.ws = configured(source.ws, kafka=kafka, **sections)
    return source


def unframed(registry, *values, **options):
    settings = Settings(schema_registry={"url": registry.url} | options)
    return Unframer(settings).unframed(Payloads("kafka", values, str))


def framed(registered, body):
    return b"\0" + registered["id"].to_bytes(4) + body


def replayed(ws):
    counts = replay(lambda after: replay_step(ws, after, datetime.now(UTC))).counts
    return counts.stored, counts.rejected


def test_each_format_gives_the_same_requests_beside_plain_json(source, registry):
    full = {"timestamp": ASKED_AT, "hits": HITS, "total_latency_ms": 80, "tags": {"team": "a"}}
    for kind in FORMATS:
        write, headers = serializer(kind, registry.url), []
        found = write(full | {"request_id": kind, "query": "1"})
        thumb = write({"request_id": kind, "feedback": "DOWN"})
        source.broker.send(source.topic, [found, thumb], 0)
        missed = serializer(kind, registry.url, headers)({"query": "2", "hits": []})
        with source.broker.producer() as producer:
            producer.send(source.topic, missed, headers=headers).get()
    source.send([0])
    registry.paths.clear()
    with reading(source, registry.url):
        source.expect([0], [1, 2] * 3)
    columns = "retrieved_doc_ids, retrieval_scores, total_latency_ms, tags, feedback, extra"
    rows = source.ws.db.rows(f"SELECT {columns} FROM requests WHERE query > '0' ORDER BY query")
    assert [list(row.values()) for row in rows] == [
        *[[["007", "b"], [0.5, 0.0], 80, {"team": "a"}, "down", None]] * 3,
        *[[[], [], None, None, None, None]] * 3,
    ]
    assert source.ws.db.column("SELECT timestamp FROM requests WHERE query = '1'") == [ASKED_AT] * 3
    assert source.ws.db.column("SELECT reason FROM rejects") == []


def test_a_registry_that_is_down_pauses_reading_and_loses_nothing(source, registry):
    write = serializer("avro", registry.url)
    source.broker.send(source.topic, [write({"query": str(n)}) for n in range(50)])
    registry.failure = 503, {}
    for recovers in (False, True):
        with reading(source, registry.url):
            paused = source.wait_for_status(lambda latest: latest.problem)
            assert "schema registry at 127.0.0.1 (HTTP 503)" in paused.problem
            assert paused.lag == {source.topic: 50}
            if recovers:
                registry.paths.clear()
                eventually(lambda: registry.paths)
                assert status(source.ws) == paused
                registry.failure = None
                source.expect(range(50))
                source.wait_for_status(lambda latest: not latest.problem)
    assert source.ws.db.column("SELECT reason FROM rejects") == []


@pytest.mark.parametrize("privacy", [{}, {"redact": "email"}], ids=["kept", "private"])
def test_a_record_without_its_schema_is_a_reject_that_can_be_replayed(source, registry, privacy):
    record = {"query": "1", "hits": HITS, "user_id": "ann@example.org"}
    values = [serializer(kind, registry.url)(record) for kind in FORMATS]
    source.broker.send(source.topic, values, 0)
    db = source.ws.db
    with reading(source, None, privacy=privacy):
        source.expect([1])
    rejects = db.rows("SELECT reason, payload FROM rejects ORDER BY origin")
    assert all("set schema_registry.url" in one["reason"] for one in rejects)
    assert [one["payload"] for one in rejects] == ([b"", b""] if privacy else values[:2])

    ws = reading(source, registry.url, privacy=privacy).ws
    schemas, registry.schemas = registry.schemas, []
    assert replayed(ws) == (0, 2)
    assert all("does not have it" in why for why in db.column("SELECT reason FROM rejects"))
    registry.schemas = schemas
    assert replayed(ws) == (2, 0)
    assert replayed(ws) == (0, 0)
    user = "[email]" if privacy else "ann@example.org"
    assert db.column("SELECT extra->>'user_id' FROM requests") == [user] * 3


def test_forget_finds_a_person_in_a_record_that_could_not_be_decoded(registry):
    user = "u" * 24  # In Avro, its length is written as the digit 0.
    value = serializer("avro", registry.url)({"user_id": user})
    assert Mentions([[Term.of(USER, user)]]).in_payload(value)
    assert not Mentions([[Term.of(USER, "v" * 24)]]).in_payload(value)


def test_avros_logical_types_and_a_union_of_records(registry):
    types = {
        "id": {"type": "string", "logicalType": "uuid"},
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "cost": {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2},
        "raw": "bytes",
        "text": "string",
    }
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    schema = ["string", {"type": "record", "name": "Log", "fields": fields}]
    values = [UUID(int=1), ASKED_AT, Decimal("1.25"), b"\xff", "nine .."]
    fastavro.schemaless_writer(body := BytesIO(), schema, dict(zip(types, values, strict=True)))
    cut = body.getvalue().replace(b"..", "🙂".encode()[:2])
    value = framed(registry.register("log", {"schema": json.dumps(schema)}), cut)
    assert list(json.loads(unframed(registry, value).data[0]).values()) == [
        *(str(UUID(int=1)), "2026-03-02T12:00:00.123000Z", "1.25", "_w==", "nine \ufffd")
    ]


def avro_record(name, *types):
    fields = [{"name": f"f{n}", "type": kind} for n, kind in enumerate(types)]
    return {"type": "record", "name": name, "fields": fields}


@pytest.mark.parametrize(
    ("items", "read"),
    [
        ("null", None),
        ({"type": "null"}, None),
        (avro_record("Outer", avro_record("Empty"), "Empty"), {"f0": {}, "f1": {}}),
    ],
)
def test_avro_items_that_take_no_bytes_are_bounded(registry, items, read):
    known = registry.register("log", {"schema": json.dumps({"type": "array", "items": items})})
    two, millions = framed(known, b"\4\0"), framed(known, b"\x80\x80\x80\2\0")
    found = unframed(registry, millions, two)
    assert "too many empty values" in found.refused[0]
    assert json.loads(found.data[1]) == [read, read]


def test_avro_that_nests_without_end_is_refused(registry):
    tree = avro_record("Node", ["null", "Node"], {"type": "array", "items": "Node"})
    known = registry.register("log", {"schema": json.dumps(tree)})
    found = unframed(registry, framed(known, b"\2" * 200_000), framed(known, b"\2\0\0\0"))
    assert "nested over 100 deep" in found.refused[0]
    assert json.loads(found.data[1]) == {"f0": {"f0": None, "f1": []}, "f1": []}


@pytest.mark.parametrize("also", ["", "optional int32 page = 5;"])
def test_defaults_in_a_list_of_protobuf_messages(registry, also):
    text = f"""
        syntax = "proto3"; message Log {{ repeated Hit hits = 1; }}
        message Hit {{ string id = 1; int32 rank = 2; double unused = 3; bool top = 4; {also} }}
    """
    known = registry.register("log", {"schemaType": "PROTOBUF", "schema": text})
    log, hit = b"\0\n\5\n\1a\x20\1\n\2\x10\7", b"\2\2\n\1b"
    read = unframed(registry, *(framed(known, body) for body in (log, hit, log))).data
    hits = {"hits": [{"id": "a", "rank": 0, "top": True}, {"rank": 7}]}
    assert list(map(json.loads, read)) == [hits, {"id": "b"}, hits]


def test_a_registry_that_gives_protobuf_as_text(registry):
    value = serializer("protobuf", registry.url)(
        {"query": "é", "timestamp": ASKED_AT, "hits": HITS}
    )
    compiled = unframed(registry, value).data
    registry.schemas[0]["schema"] = PROTO_HIT
    registry.schemas[1]["schema"] = PROTO_LOG.replace(
        "package rag;", 'package rag; import "confluent/meta.proto";'
    ).replace("user_id = 8", 'user_id = 8 [(confluent.field_meta).tags = "PII"]')
    assert unframed(registry, value).data == compiled
    assert json.loads(compiled[0])["hits"] == HITS
    registry.schemas[0]["schema"] = "message {"
    assert "not valid Protobuf" in unframed(registry, value).refused[0]


def test_protobufs_well_known_types(registry):
    names = ("duration", "wrappers", "struct")
    imports = " ".join(f'import "google/protobuf/{name}.proto";' for name in names)
    text = f"""
        syntax = "proto3"; {imports}
        import "confluent/type/decimal.proto"; import "google/type/date.proto";
        message Log {{
          google.protobuf.Duration took = 1; google.protobuf.Int32Value wrapped = 2;
          google.protobuf.Struct free = 3; confluent.type.Decimal cost = 4;
          google.type.Date day = 5; optional int32 stated = 6; int32 unstated = 7;
        }}
    """
    free = Struct(fields={"a": {"string_value": "b"}})
    parts = [Duration(seconds=1, nanos=500_000), Int32Value(), free]
    parts += [decimal_to_protobuf(Decimal("-1.25"), 2), Date(year=2026)]
    packed = [part.SerializeToString() for part in parts]
    body = b"".join(bytes([n << 3 | 2, len(one)]) + one for n, one in enumerate(packed, 1))
    known = registry.register("log", {"schemaType": "PROTOBUF", "schema": text})
    read = json.loads(unframed(registry, framed(known, b"\0" + body + b"\x30\0")).data[0])
    assert list(read.values()) == [1000.5, 0, {"a": "b"}, -1.25, {"year": 2026}, 0]


@pytest.mark.parametrize("kind", ["avro", "protobuf"])
def test_a_damaged_record_costs_only_itself_and_is_not_quoted(registry, kind):
    good = serializer(kind, registry.url)({"query": "secret", "timestamp": ASKED_AT, "hits": HITS})
    chance, damaged = random.Random(3), [good[:end] for end in range(5, len(good))]
    for _ in range(3000):
        at = chance.randrange(5, len(good))
        damaged.append(good[:at] + chance.randbytes(chance.randint(1, 9)) + good[at + 1 :])
    registry.paths.clear()
    read = unframed(registry, good, *damaged, *[b"\0\0\0\0\x63abc"] * 9)
    assert json.loads(read.data[0])["query"] == "secret"
    assert len(read.refused) > 1000
    assert not any("secret" in reason for reason in read.refused.values())
    assert len(registry.paths) <= 5


def test_signing_in_to_a_registry_over_tls(tmp_path):
    authority, certificate, key = certificates = make_certificates(tmp_path)
    with RegistryStandIn(certificates.server_context(ask_client=True)) as registry:
        registry.require_login("ragmon", "right")
        right = {"url": registry.url, "username": "ragmon", "password": "right"}
        right |= {"ssl_cafile": authority, "ssl_certfile": certificate, "ssl_keyfile": key}
        assert Registry(Settings(schema_registry=right)).check().endswith("AVRO, JSON, PROTOBUF")
        for changes, advice in [
            ({"password": "wrong"}, "check schema_registry.username"),
            ({"ssl_cafile": None}, "set schema_registry.ssl_cafile"),
            ({"url": f"{registry.url}/elsewhere"}, r"HTTP 404.*schema_registry\.url"),
        ]:
            with pytest.raises(SchemasUnavailable, match=advice):
                unframed(registry, b"\0\0\0\0\1", **right | changes)


def test_a_registry_can_take_kafkas_token(registry):
    registry.authorization = "Bearer ey"
    with IdentityProvider() as provider:
        kafka = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}
        kafka |= {"sasl_username": CLIENT_ID, "sasl_password": CLIENT_SECRET}
        kafka |= {"oauth_token_url": provider.url}
        settings = Settings(kafka=kafka, schema_registry={"url": registry.url, "oauth": True})
        assert "AVRO" in Registry(settings).check()
