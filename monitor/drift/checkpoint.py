"""The detector as bytes: named arrays and a little JSON, compressed. Loading runs no code."""

import io
import json
import zlib
from dataclasses import asdict, fields
from typing import Any

import numpy as np
import pyarrow as pa

from monitor.drift.baseline import Baseline
from monitor.drift.detector import Detector
from monitor.drift.memory import Habits
from monitor.drift.sample import Array, Sample
from monitor.drift.scales import Scales
from monitor.drift.signals.catalogue import SIGNALS
from monitor.drift.watch import Alarm, Answers, Watch

# A checkpoint in another format is not read: the detector learns again from the stored requests.
FORMAT = f"1-{zlib.crc32(' '.join(signal.name for signal in SIGNALS).encode()):x}"
_SCALE_NUMBERS = ("short", "score_lessons", "latency_lessons")
_SCALE_ARRAYS = ("slow", "score_tides", "latency_tides")


def encode(detector: Detector) -> bytes:
    scales = detector.scales
    facts = {
        "detector": {name: getattr(detector, name) for name in ("epoch", "age", "accepted")},
        "habits": asdict(detector.habits),
        "scales": {name: getattr(scales, name) for name in _SCALE_NUMBERS},
        "models": list(scales.by_model),
        "alarms": [asdict(alarm) for alarm in detector.alarms],
        "new_models": [asdict(notice) for notice in detector.new_models],
        "last_hours": [[segment, one.last_hour] for segment, one in detector.baselines.items()],
        "watched": list(detector.watches),
    }
    arrays = {
        "facts": np.frombuffer(json.dumps(facts).encode(), np.uint8),
        "missed": detector.missed,
        "by_model": np.array(list(scales.by_model.values())),
        **{f"scales.{name}": getattr(scales, name) for name in _SCALE_ARRAYS},
        "tallies": np.array([baseline.tallies for baseline in detector.baselines.values()]),
        "heights": np.array([watch.height for watch in detector.watches.values()]),
        "since": np.array([watch.since for watch in detector.watches.values()]),
    }
    if detector.memory:
        arrays |= _named("memory.", detector.memory)
    if detector.pending:
        arrays |= _named("pending.", detector.pending.requests)
        arrays |= _named("answers.", detector.pending)
    plain, packed = io.BytesIO(), pa.BufferOutputStream()
    np.savez(plain, allow_pickle=False, **arrays)
    with pa.CompressedOutputStream(packed, "zstd") as out:
        out.write(plain.getbuffer())
    return bytes(packed.getvalue())


def decode(state: bytes) -> Detector:
    plain = pa.input_stream(pa.py_buffer(state), "zstd").read()
    arrays = dict(np.load(io.BytesIO(plain), allow_pickle=False))
    facts = json.loads(arrays["facts"].tobytes())
    memory, pending = _group("memory.", arrays), _group("pending.", arrays)
    by_model = dict(zip(facts["models"], arrays["by_model"], strict=True))
    tallies = zip(facts["last_hours"], arrays["tallies"], strict=True)
    watches = zip(facts["watched"], arrays["heights"], arrays["since"], strict=True)
    return Detector(
        **facts["detector"],
        habits=Habits(**facts["habits"]),
        memory=Sample(**memory) if memory else None,
        pending=Answers(Sample(**pending), **_group("answers.", arrays)) if pending else None,
        missed=arrays["missed"],
        scales=Scales(by_model, **facts["scales"] | _group("scales.", arrays)),
        baselines={segment: Baseline(tally, hour) for (segment, hour), tally in tallies},
        watches={segment: Watch(height, since) for segment, height, since in watches},
        alarms=[Alarm(**alarm) for alarm in facts["alarms"]],
        new_models=[Alarm(**notice) for notice in facts["new_models"]],
    )


def _named(prefix: str, holder: Sample | Answers) -> dict[str, Any]:
    names = [field.name for field in fields(holder) if field.name != "requests"]
    return {prefix + name: getattr(holder, name) for name in names}


def _group(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }
