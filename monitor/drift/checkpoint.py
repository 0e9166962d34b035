"""The detector as bytes: named arrays and a little JSON, compressed. Loading runs no code."""

import io
import zlib

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from monitor.drift.alarms import Alarm
from monitor.drift.detect.cooccurrence import Absences
from monitor.drift.detector import Detector
from monitor.drift.identity import Identities
from monitor.drift.reference import Restart
from monitor.drift.sample import History
from monitor.drift.signals.catalogue import SIGNALS

# A checkpoint in another format is not read: the detector learns again from the stored requests.
FORMAT = f"2-{zlib.crc32(' '.join(SIGNALS).encode()):x}"
_ARRAYS = {"history": History, "identities": Identities, "absences": Absences}


class _Facts(BaseModel):
    alarms: list[Alarm]
    restarts: list[Restart]
    waiting_from: int
    planned: int
    accepted: int
    renewed: int


def encode(detector: Detector) -> bytes:
    facts = _Facts.model_validate(detector, from_attributes=True).model_dump_json()
    arrays = {
        f"{part}.{name}": array
        for part in _ARRAYS
        for name, array in vars(getattr(detector, part)).items()
    }
    plain, packed = io.BytesIO(), pa.BufferOutputStream()
    np.savez(plain, allow_pickle=False, facts=np.frombuffer(facts.encode(), np.uint8), **arrays)
    with pa.CompressedOutputStream(packed, "zstd") as out:
        out.write(plain.getbuffer())
    return bytes(packed.getvalue())


def decode(state: bytes) -> Detector:
    plain = pa.input_stream(pa.py_buffer(state), "zstd").read()
    arrays = np.load(io.BytesIO(plain), allow_pickle=False)
    parts = {
        part: kind(**{n.partition(".")[2]: arrays[n] for n in arrays if n.startswith(f"{part}.")})
        for part, kind in _ARRAYS.items()
    }
    return Detector(**vars(_Facts.model_validate_json(arrays["facts"].tobytes())), **parts)
