"""A table of read-only NumPy columns of one length."""

from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

if TYPE_CHECKING:
    import pandas as pd

Column = NDArray[Any]


def column(dtype: DTypeLike, fill: float = 0) -> Any:
    """Declares a column; `fill` is its value in every row when the caller leaves it out."""
    return field(default=None, metadata={"dtype": np.dtype(dtype), "fill": fill})


def frozen(values: ArrayLike, dtype: DTypeLike) -> Column:
    view = np.ascontiguousarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False, kw_only=True)
class Table:
    """Columns may be given as any sequence; they are cast, and shared if no cast is needed."""

    def __post_init__(self) -> None:
        lengths = {len(values) for values in self.columns().values() if values is not None}
        if len(lengths) > 1:
            raise ValueError(f"{type(self).__name__} has columns of lengths {sorted(lengths)}")
        rows = lengths.pop() if lengths else 0
        for spec in fields(self):
            values, dtype = getattr(self, spec.name), spec.metadata["dtype"]
            if values is None:
                fill = spec.metadata["fill"]
                values = np.full(rows, fill, dtype) if fill else np.zeros(rows, dtype)
            object.__setattr__(self, spec.name, frozen(values, dtype))

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def columns(self) -> dict[str, Column]:
        return {spec.name: getattr(self, spec.name) for spec in fields(self)}

    def take(self, rows: Column | slice) -> Self:
        """The rows chosen by an index array, a mask or a slice."""
        return type(self)(**{name: values[rows] for name, values in self.columns().items()})

    def replace(self, **columns: ArrayLike) -> Self:
        return replace(self, **columns)

    @classmethod
    def concatenate(cls, tables: list[Self]) -> Self:
        if len(tables) <= 1:
            return tables[0] if tables else cls()
        names = [spec.name for spec in fields(cls)]
        return cls(**{name: np.concatenate([getattr(t, name) for t in tables]) for name in names})

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns(), copy=False)
