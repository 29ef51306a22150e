"""A result that is a table: the same columns as a DataFrame, as CSV and as JSON records."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dimsim.files.reading import StrPath
from dimsim.files.writing import write_csv
from dimsim.trace.table import Column

if TYPE_CHECKING:
    import pandas as pd


class Tabular(ABC):
    @abstractmethod
    def columns(self) -> dict[str, Column]: ...

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns())

    def to_csv(self, path: StrPath) -> None:
        columns = self.columns()
        write_csv(path, list(columns), _rows(columns))


def records(columns: dict[str, Column]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in _rows(columns)]


def _rows(columns: dict[str, Column]) -> Iterator[tuple[Any, ...]]:
    return zip(*(values.tolist() for values in columns.values()), strict=True)
