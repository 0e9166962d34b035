"""One log record in Avro, Protobuf and JSON Schema, written by Confluent's own serializers."""

import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, json_format, message_factory
from google.protobuf.descriptor_pool import DescriptorPool

MAPPING = {"retrieved_doc_ids": "hits[].id", "retrieval_scores": "hits[].score"}
FORMATS = ["avro", "protobuf", "json"]


def _optional(name, *types):
    return {"name": name, "type": ["null", *types], "default": None}


AVRO_HIT = {
    "type": "record",
    "name": "shared.Hit",
    "fields": [{"name": "id", "type": ["long", "string"]}, {"name": "score", "type": "double"}],
}
AVRO_LOG = {
    "type": "record",
    "name": "rag.Log",
    "fields": [
        _optional("request_id", "string"),
        _optional("timestamp", {"type": "long", "logicalType": "timestamp-micros"}),
        _optional("query", "string"),
        {"name": "hits", "type": {"type": "array", "items": "shared.Hit"}, "default": []},
        _optional("total_latency_ms", "int", "double"),
        _optional("tags", {"type": "map", "values": "string"}),
        _optional("feedback", {"type": "enum", "name": "Thumb", "symbols": ["UP", "DOWN"]}),
        _optional("user_id", "string"),
    ],
}
PROTO_HIT = 'syntax = "proto3"; package shared; message Hit { string id = 1; double score = 2; }'
PROTO_LOG = """
    syntax = "proto3";
    package rag;
    import "google/protobuf/timestamp.proto";
    import "shared/hit.proto";
    message Unrelated { string query = 1; }
    message Events {
      enum UserVote { USER_VOTE_UNSET = 0; USER_VOTE_UP = 1; USER_VOTE_DOWN = 2; }
      message Other { int32 number = 1; }
      message Log {
        string request_id = 1;
        google.protobuf.Timestamp timestamp = 2;
        string query = 3;
        repeated shared.Hit hits = 4;
        int64 total_latency_ms = 5;
        map<string, string> tags = 6;
        UserVote feedback = 7;
        string user_id = 8;
        repeated string reranked_doc_ids = 9;
      }
    }
"""


@cache
def protobuf_log():
    import grpc_tools.protoc

    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "shared").mkdir()
        (folder / "shared/hit.proto").write_text(PROTO_HIT)
        (folder / "log.proto").write_text(PROTO_LOG)
        googles = Path(grpc_tools.__file__).with_name("_proto")
        options = [f"-I{folder}", f"-I{googles}", f"-o{folder}/out", "--include_imports"]
        assert grpc_tools.protoc.main(["protoc", *options, "log.proto"]) == 0
        files = descriptor_pb2.FileDescriptorSet.FromString((folder / "out").read_bytes()).file
    return message_factory.GetMessages(files, DescriptorPool())["rag.Events"].Log


def serializer(kind, url, headers=None):
    """A function from a record to its bytes. With `headers`, that list gets the frame."""
    client = SchemaRegistryClient({"url": url})
    options = {"subject.name.strategy.type": "TOPIC"}
    if headers is not None:
        options["schema.id.serializer"] = header_schema_id_serializer
    context = SerializationContext(f"logs-{kind}", MessageField.VALUE, headers)
    if kind == "protobuf":
        log = protobuf_log()
        write = ProtobufSerializer(log, client, options)

        def write_message(record):
            thumb = {"feedback": f"USER_VOTE_{record['feedback']}"} if "feedback" in record else {}
            return write(json_format.ParseDict(_plain(record | thumb), log()), context)

        return write_message
    if kind == "json":
        write = JSONSerializer('{"title": "Log", "type": "object"}', client, conf=options)
        return lambda record: write(_plain(record), context)
    client.register_schema("shared/hit", Schema(json.dumps(AVRO_HIT), "AVRO"))
    schema = Schema(json.dumps(AVRO_LOG), "AVRO", [SchemaReference("shared.Hit", "shared/hit", 1)])
    write = AvroSerializer(client, schema, conf=options)
    return lambda record: write(record, context)


def _plain(record):
    return json.loads(json.dumps(record, default=lambda time: time.isoformat()))
