from dimsim.formats.paraver._records import RecordParser

def return_free_memory() -> None: ...

class Columns(RecordParser):
    @property
    def most_rows(self) -> int: ...
