"""The roofline: measured ceilings of a CPU or GPU, and where kernels and regions stand below."""
