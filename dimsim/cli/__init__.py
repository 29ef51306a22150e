"""The `dimsim` command: parse, call the library, print."""
