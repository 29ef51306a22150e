"""Data for the page's scripts: columns packed tightly, in JSON that cannot end its <script>."""

import base64
import json
import math
import zlib
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from dimsim.trace.table import Column


def packed(
    values: Column, kind: Literal["uint16", "uint32", "float32", "float64"]
) -> dict[str, str]:
    """All first bytes, then all second bytes and so on: like bytes together deflate better."""
    little_endian = np.ascontiguousarray(values, np.dtype(kind).newbyteorder("<")).ravel()
    planes = little_endian.view(np.uint8).reshape(-1, little_endian.itemsize).T
    return {"type": kind, "packed": base64.b64encode(zlib.compress(planes.tobytes())).decode()}


def numbers(values: Any) -> list[float | None]:
    return [v if math.isfinite(v) else None for v in np.asarray(values, float).tolist()]


def script_json(data: Mapping[str, Any]) -> str:
    return json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
