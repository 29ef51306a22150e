"""Real traces and expected values, read in place from beside the checkout."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = SHARED / "data"
TRACES = DATA / "traces"

needs_shared = pytest.mark.skipif(not DATA.is_dir(), reason="needs the data in ../shared")
