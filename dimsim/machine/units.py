"""Quantities. A machine holds them in base units; `math.inf` is spelt `unlimited`."""

Seconds = float
Bandwidth = float  # bytes per second
Bytes = float
Ratio = float
Count = float  # a whole number, or unlimited
