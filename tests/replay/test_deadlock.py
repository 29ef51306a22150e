"""A run that cannot finish is never given a time."""

import json

import pytest

import dimsim
from tests.replay.machines import machine
from tests.replay.programs import US, Program

everywhere = pytest.mark.parametrize(
    ("model", "engine"),
    [(model, engine) for model in ("dimemas", "loggp") for engine in ("lanes", "events", "simpy")],
)


def deadlock_of(program, model, engine):
    with pytest.raises(dimsim.DeadlockError) as caught:
        dimsim.simulate(program.trace(), machine(model), engine=engine)
    return caught.value


def head_to_head(size):
    program = Program(2)
    for rank in (0, 1):
        program.compute(rank, 10 * US)
        program.send(rank, 1 - rank, size, ns=US)
        program.recv(rank, 1 - rank, ns=US)
    return program


@everywhere
def test_a_cycle_is_shown(model, engine):
    program = Program(4)
    for rank in range(3):
        program.recv(rank, (rank + 1) % 3)
        program.send(rank, (rank - 1) % 3)
    error = deadlock_of(program, model, engine)
    assert error.cycle == [0, 1, 2]
    assert "3 of 4 ranks" in str(error)
    assert "rank 2 in MPI_Recv (call 1) waits for rank 0 to send 8 bytes" in str(error)


@everywhere
def test_a_receive_that_nobody_serves(model, engine):
    program = Program(2)
    program.recv(1, 0, tag=7)
    assert "tag 7, which it never does" in str(deadlock_of(program, model, engine))


@everywhere
def test_a_collective_names_the_members_it_lacks(model, engine):
    program = Program(3)
    program.collective("barrier", only=[0, 2])
    waits = deadlock_of(program, model, engine).waits
    assert [(wait.rank, wait.waits_for) for wait in waits] == [(0, [1]), (2, [1])]


@everywhere
def test_a_collective_against_a_receive(model, engine):
    program = Program(2)
    program.recv(1, 0)
    program.collective("allreduce", 8)
    program.send(0, 1)
    assert sorted(deadlock_of(program, model, engine).cycle) == [0, 1]


@everywhere
def test_sends_that_rely_on_buffering(model, engine):
    assert "a larger eager_limit" in str(deadlock_of(head_to_head(100_000), model, engine))


def test_members_in_different_operations():
    program = Program(2)
    program.collective("barrier", only=[0])
    program.collective("allreduce", only=[1])
    with pytest.raises(dimsim.DimsimError, match=r"MPI_Barrier .* meets .*MPI_Allreduce"):
        dimsim.simulate(program.trace(), "ideal")


def test_the_command_exits_1_and_gives_the_waits_as_json(cli, tmp_path):
    dimsim.save(head_to_head(100_000).trace(), tmp_path / "run.dimsim")
    outcome = cli("simulate", tmp_path / "run.dimsim", "-m", "ideal", "--json")
    assert outcome.code == 1
    assert "rank 0 -> rank 1 -> rank 0" in outcome.err
    assert [wait["waits_for"] for wait in json.loads(outcome.out)["deadlock"]] == [[1], [0]]


def test_a_measured_run_that_relied_on_buffering_still_gets_its_efficiencies():
    table = dimsim.efficiency(head_to_head(100_000).measured())
    assert table.runs[0].ideal_runtime_s == pytest.approx(10e-6)
    assert table.runs[0].repaired_messages == 2
    assert "relies on MPI buffering" in table.warnings[-1]


def test_impossible_messages_are_counted_and_mended_only_when_they_deadlock():
    program = Program(2)
    for rank in (0, 1):
        program.recv(rank, 1 - rank, ns=US)
        program.compute(rank, 10 * US)
        program.send(rank, 1 - rank, ns=US)
    result = dimsim.simulate(program.measured(), "ideal")
    assert (result.irregularities.impossible_messages, result.repaired_messages) == (2, 2)
    assert result.warnings[-1].startswith("repaired")

    skewed = Program(2)
    skewed.recv(1, 0, ns=US)
    skewed.compute(0, 10 * US)
    skewed.send(0, 1)
    result = dimsim.simulate(skewed.measured(), "ideal")
    assert (result.irregularities.impossible_messages, result.repaired_messages) == (1, 0)
    assert result.rank_end_s == pytest.approx([10e-6, 10e-6])


def test_sends_are_buffered_only_if_unlinking_is_not_enough():
    program = Program(2)
    program.send(0, 1, 100_000, tag=1, ns=US)  # returned at once, but waits 20 us in the replay
    program.compute(1, 20 * US)
    program.recv(1, 0, tag=1)
    program.call(0, "MPI_Comm_rank", ns=19 * US)
    for rank in (0, 1):
        program.recv(rank, 1 - rank, ns=US)
        program.compute(rank, 10 * US)
        program.send(rank, 1 - rank)
    result = dimsim.simulate(program.measured(), "ideal")
    assert result.repaired_messages == 2
    assert result.rank_end_s == pytest.approx([30e-6, 30e-6])


def test_a_large_send_across_a_broadcast_that_its_root_left_early():
    program = Program(2)
    program.compute(0, 10 * US)
    program.send(0, 1, 100_000, ns=US)
    program.collective("bcast", 8, root=1)
    program.recv(1, 0, ns=12 * US)
    (run,) = dimsim.efficiency(program.measured()).runs
    assert (run.ideal_runtime_s, run.repaired_messages) == (pytest.approx(10e-6), 1)
