"""Builds message types from a registry's Protobuf schemas, whether compiled or as text."""

import re
import subprocess
import sys
from base64 import b64decode
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from monitor.ingest.schemas.registry import Schema, SchemasUnavailable, Undecodable

_ROOT = "ragmon-record.proto"
_IMPORT = re.compile(r"""(?:^|;)\s*import\s+(?:public\s+|weak\s+)?["']([^"']+)""", re.MULTILINE)
_GOOGLES = re.compile(r"google/(protobuf|type)/\w+\.proto")
_COMPILE_SECONDS = 60
_NEEDS_EXTRA = "These Protobuf schemas need a compiler or Google's types: install ragmon[protobuf]"

# Like Google's files, registries let a schema import these without a reference.
_OPTIONS = "confluent/meta.proto"
_CONFLUENTS = {
    _OPTIONS: """
        syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        message Meta {
          string doc = 1; map<string, string> params = 2; repeated string tags = 3;
          repeated Rule rules = 4;
        }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }
    """,
    "confluent/type/decimal.proto": """
        syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }
    """,
}


def build(
    schema: Schema, referenced: dict[str, Schema]
) -> tuple[FileDescriptor, FileDescriptorProto]:
    """In a pool of its own, since versions of a schema share their names."""
    texts = _CONFLUENTS | {name: one.text for name, one in referenced.items()}
    files: dict[str, FileDescriptorProto] = {}
    if all(_already_compiled(one.text) for one in (schema, *referenced.values())):
        files[_OPTIONS] = FileDescriptorProto(name=_OPTIONS)  # Only a compiler needs them.
    pool = DescriptorPool()
    try:
        _add(_ROOT, texts | {_ROOT: schema.text}, files)
        for file in files.values():
            pool.Add(file)
    except (TypeError, RecursionError) as error:
        raise Undecodable(f"it is not valid Protobuf ({str(error)[:200]})") from None
    return pool.FindFileByName(_ROOT), files[_ROOT]


def _add(name: str, texts: dict[str, str], files: dict[str, FileDescriptorProto]) -> None:
    """Adds the file after those that it imports."""
    if name in files:
        return
    file = _already_compiled(texts[name]) if name in texts else _of_google(name)
    for imported in file.dependency if file else _IMPORT.findall(texts[name]):
        _add(imported, texts, files)
    files[name] = file or _compile(texts[name], files)
    files[name].name = name


def _already_compiled(text: str) -> FileDescriptorProto | None:
    try:
        return FileDescriptorProto.FromString(b64decode(text, validate=True))
    except (ValueError, DecodeError):
        return None


def _of_google(name: str) -> FileDescriptorProto:
    if _GOOGLES.fullmatch(name):
        try:
            module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
            return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        except ModuleNotFoundError as error:
            if error.name == "google.type":
                raise SchemasUnavailable(_NEEDS_EXTRA) from None
    raise Undecodable(f"it imports {name[:200]}, and has no reference to it")


def _compile(text: str, imported: dict[str, FileDescriptorProto]) -> FileDescriptorProto:
    if not find_spec("grpc_tools"):
        raise SchemasUnavailable(_NEEDS_EXTRA)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / _ROOT).write_bytes(text.encode(errors="replace"))
        (folder / "in").write_bytes(FileDescriptorSet(file=imported.values()).SerializeToString())
        # In a process of its own, since the compiler reports only to standard error.
        command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--descriptor_set_in=in"]
        try:
            done = subprocess.run(
                [*command, "-oout", _ROOT],
                cwd=folder,
                capture_output=True,
                timeout=_COMPILE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise SchemasUnavailable("The Protobuf compiler did not finish") from None
        said = done.stderr.decode(errors="replace").strip()
        if done.returncode and _ROOT not in said:
            raise SchemasUnavailable(f"The Protobuf compiler cannot run: {said[-200:]}")
        if done.returncode:
            raise Undecodable(f"it is not valid Protobuf ({said[:200]})")
        return FileDescriptorSet.FromString((folder / "out").read_bytes()).file[0]
