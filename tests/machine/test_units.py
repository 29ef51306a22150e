import math
import random

import pytest

from dimsim.errors import InputError
from dimsim.machine.units import BANDWIDTH, BYTES, COUNT, RATIO, SECONDS


@pytest.mark.parametrize(
    ("quantity", "value", "spellings"),
    [
        (
            SECONDS,
            5e-6,
            ["5us", "5 \u00b5s", "5\u03bcs", "5 US", "5\u00a0usec", "5e-6 s", "5000ns"],
        ),
        (SECONDS, 1.5e-6, ["1,5us", "0,0015 ms", "1.5 microseconds", 1.5e-6]),
        (SECONDS, 0, ["0", "0.0", "-0 s", 0]),
        (BANDWIDTH, 12.5e9, ["100Gbit/s", "100 Gb/s", "100Gbps", "100 GBIT/S", "12.5GB/s"]),
        (BANDWIDTH, 1e9, ["1e9 B/s", "1 GB / s", "1GBps", "1GB/S", "1000 mbyte/sec"]),
        (BANDWIDTH, 2**28, ["256MiB/s", "256 mib/s", "256 MIB/S", "0,25 GiB/s"]),
        (BANDWIDTH, math.inf, ["unlimited", "Unlimited", "inf", math.inf]),
        (BYTES, 32768, ["32KiB", "32 kib", "32768 B", "32_768 bytes"]),
        (BYTES, 64000, ["64kB", "64KB", "64kb"]),
        (RATIO, 0.5, ["0.5", "0,5", ".5", "5e-1", "0,500"]),
    ],
)
def test_spellings(quantity, value, spellings):
    assert [quantity.parse(text) for text in spellings] == [value] * len(spellings)


@pytest.mark.parametrize(
    ("quantity", "value", "mend"),
    [
        (SECONDS, "1e-6", "needs a unit: write 1e-6s"),
        (SECONDS, "-1us", "negative"),
        (SECONDS, "nan", "such as 5us"),
        (SECONDS, math.nan, "expected a number"),
        (SECONDS, "unlimited", "finite"),
        (SECONDS, "5 GB/s", "unknown unit"),
        (SECONDS, "1,000us", "write 1000 or 1.000"),
        (SECONDS, "1e999s", "out of range"),
        (BANDWIDTH, "0", "write unlimited"),
        (BANDWIDTH, "10gb/s", "GB/s or Gbit/s"),
        (BANDWIDTH, "10 GBPS", "GB/s or Gbit/s"),
        (BANDWIDTH, "10GB", "such as 12.5GB/s"),
        (BYTES, "1Gb", "GB or Gbit"),
        (BYTES, "32k", "such as 32KiB"),
        (RATIO, "0", "write unlimited"),
        (RATIO, True, "expected a number"),
        (COUNT, "1.5", "whole number"),
    ],
)
def test_refusals_suggest_the_mend(quantity, value, mend):
    with pytest.raises(InputError, match=mend):
        quantity.parse(value)


@pytest.mark.parametrize("quantity", [SECONDS, BANDWIDTH, BYTES, RATIO])
def test_formatting_loses_nothing(quantity):
    rng = random.Random(1)
    values = [10 ** rng.uniform(-30, 30) for _ in range(500)]
    assert [quantity.parse(quantity.format(value)) for value in values] == values


def test_formatting_picks_a_natural_unit():
    assert [SECONDS.format(value) for value in (5e-7, 1.5e-6, 2)] == ["500ns", "1.5us", "2s"]
    assert [BANDWIDTH.format(value) for value in (2**28, 12.5e9)] == ["256MiB/s", "12.5GB/s"]
