from dimsim.trace.table import Column

def first_after(offsets: Column, times: Column, location: Column, time: Column) -> Column:
    """For each (location, time), the location's first row with a later time, or its end offset."""
