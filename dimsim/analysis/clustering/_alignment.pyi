from dimsim.trace.table import Column

def align(
    group: Column,
    site: Column,
    begin: Column,
    end: Column,
    reference_begin: Column,
    reference_end: Column,
) -> tuple[Column, Column]:
    """Aligns each stretch of rows, begin[k] to end[k], with its reference stretch.

    For each row: its partner row and 0, or else the reference row that it comes before and its
    place, from 1, among the rows inserted there.
    """
