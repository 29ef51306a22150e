"""Time that a rank spent waiting in MPI_Finalize must not outlive its cause."""

import pytest

import dimsim
from tests.replay.machines import machine
from tests.replay.programs import US, Program


@pytest.mark.parametrize(("window", "expected_us"), [("whole", 25 + 3), ("mpi", 25)])
def test_a_faster_cpu_shortens_the_wait_in_finalize(window, expected_us):
    program = Program(2)
    for rank, busy in enumerate((20, 100)):
        program.compute(rank, busy * US)
        program.call(rank, "MPI_Finalize", (103 - busy) * US)
    result = dimsim.simulate(program.trace(), machine(cpu__ratio=4), window=window)
    assert result.runtime_s == pytest.approx(expected_us * 1e-6)
