"""The error of the recorder's tools."""


class CannotRecordError(Exception):
    """The program cannot be recorded as asked. The message says what to do."""
