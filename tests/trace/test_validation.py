import pytest

from dimsim.errors import InputError
from dimsim.trace.validation import validate
from tests.formats.full_trace import full_trace


def changed(table, **columns):
    trace = full_trace()
    return trace.replace(**{table: getattr(trace, table).replace(**columns)})


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        (changed("calls", location=[0, 0, 1, 3]), "calls.location, row 3: 3 is outside 0..2"),
        (changed("calls", begin=[100, 90, 50, 600]), "calls, row 1: out of order"),
        (changed("bursts", end=[100, 199, 50, 600]), "row 1: it ends before it begins"),
        (changed("messages", recv_call=[4]), "messages.recv_call, row 0"),
        (changed("messages", send_call=[2]), "not a call of the sender"),
        (changed("collectives", communicator=[1, 1]), "row 0: not in its communicator"),
        (changed("locations", rank=[1, 0, 0]), "not its rank's main thread"),
        (full_trace().replace(counters={"x": [1]}), "1 values for 4 rows"),
    ],
)
def test_faults_that_could_crash(trace, message):
    with pytest.raises(InputError, match=message):
        validate(trace, strict=False)


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        (changed("bursts", end=[101, 450, 50, 600]), "location 0 overlap at 100 ns"),
        (changed("regions", end=[300, 400]), "row 1: not inside its parent"),
        (full_trace().replace(runtime_ns=750), "regions, row 0: outside the run"),
    ],
)
def test_faults_that_only_mislead(trace, message):
    validate(full_trace())
    validate(trace, strict=False)
    with pytest.raises(InputError, match=message):
        validate(trace)
