"""Collective operations as a machine file names them."""

from typing import Annotated, Any

from dimsim.errors import InputError, suggestion
from dimsim.files.schema import shown


class _Names:
    def parse(self, value: Any) -> str:
        from dimsim.trace.tables import Operation

        name = str(value).lower().removeprefix("mpi_")
        known = [each.name.lower() for each in Operation if each is not Operation.SETUP]
        if name not in known:
            raise InputError(f"unknown operation {shown(value)}; {suggestion(name, known, 20)}")
        return name

    def plain(self, value: str) -> str:
        return value


OperationName = Annotated[str, _Names()]
