"""Point-to-point rules, with times worked out by hand. The machine moves a byte a nanosecond."""

import pytest

import dimsim
from tests.replay.machines import machine
from tests.replay.programs import US, Program

OVERHEADS = {"network__send_overhead": "1us", "network__recv_overhead": "2us"}
LEG = 1 + 5 + 2  # an empty message, in microseconds


@pytest.fixture(params=["native", "events", "simpy"])
def ends(request):
    def replay(program, **settings):
        result = dimsim.simulate(program.trace(), machine(**settings), engine=request.param)
        return pytest.approx([end * 1e6 for end in result.rank_end_s], abs=1e-9)

    return replay


def one_message(size, function="MPI_Send", receiver_busy=0):
    program = Program(2)
    program.send(0, 1, size, function=function)
    program.compute(1, receiver_busy * US)
    program.recv(1, 0)
    return program


def test_an_eager_sender_pays_only_its_overhead(ends):
    assert ends(one_message(10_000), **OVERHEADS) == [1, 1 + 10 + 5 + 2]


def test_overheads_grow_with_size(ends):
    copies = {"network__send_bandwidth": "2GB/s", "network__recv_bandwidth": "5GB/s"}
    assert ends(one_message(10_000), **copies) == [5, 5 + 10 + 5 + 2]


def test_a_rendezvous_shakes_hands_and_holds_its_sender(ends):
    left = 1 + 2 * LEG + 100
    assert ends(one_message(100_000), **OVERHEADS) == [left, left + 5 + 2]
    left = 500 + LEG + 100
    assert ends(one_message(100_000, receiver_busy=500), **OVERHEADS) == [left, left + 5 + 2]


def test_send_modes_overrule_the_eager_limit(ends):
    assert ends(one_message(0, "MPI_Ssend", receiver_busy=500)) == [505, 510]
    assert ends(one_message(100_000, "MPI_Bsend", receiver_busy=500)) == [0, 610]


@pytest.mark.parametrize(("size", "expected"), [(999, 5.999), (1000, 7.5), (4000, 5.4)])
def test_costs_are_piecewise_in_size(ends, size, expected):
    pieces = [
        {"from_size": 1000, "latency": 7e-6, "bandwidth": 2e9},
        {"from_size": 4000, "bandwidth": 1e10},
    ]
    assert ends(one_message(size), network__pieces=pieces) == [0, expected]


def test_ranks_of_one_node_use_its_own_costs_and_limit(ends):
    inside = {"latency": 1e-6, "bandwidth": 1e10, "eager_limit": 1e6}
    assert ends(one_message(100_000), placement__ranks_per_node=2, intranode=inside) == [0, 11]


def overlapped():
    program = Program(2)
    requests = program.isend(0, 1, 100_000), program.irecv(1, 0)
    for rank, request in enumerate(requests):
        program.compute(rank, 1000 * US)
        program.wait(rank, request)
    return program


def test_computation_hides_a_transfer_only_with_asynchronous_progress(ends):
    assert ends(overlapped()) == [1000, 1000]
    assert ends(overlapped(), async_progress=False) == [1000 + 5 + 100, 1000 + 5 + 100 + 5]


def test_a_probe_returns_with_the_envelope(ends):
    program = Program(2)
    program.compute(0, 100 * US)
    program.send(0, 1, 20_000)
    probe = program.call(1, "MPI_Probe")
    program.compute(1, 50 * US)
    program.recv(1, 0)["probe_call"] = probe
    assert ends(program) == [100, 100 + 5 + 50]


def test_a_large_message_to_oneself_does_not_deadlock(ends):
    program = Program(1)
    program.send(0, 0, 100_000)
    program.recv(0, 0)
    assert ends(program) == [105]
    assert ends(program, model="dimemas") == [110]


@pytest.mark.parametrize(("model", "runtime_us"), [("loggp", 10 + 40 + 3), ("dimemas", 10 + 40)])
def test_calls_without_a_rule_are_listed_with_what_became_of_their_time(model, runtime_us):
    program = Program(1)
    program.compute(0, 20 * US)
    program.call(0, "MPI_File_write", 40 * US)
    program.call(0, "MPI_Type_commit", 3 * US)
    result = dimsim.simulate(program.measured(), machine(model, cpu__ratio=2))
    assert result.runtime_s == pytest.approx(runtime_us * 1e-6)
    local = "kept" if model == "loggp" else "dropped"
    assert result.to_dict()["unmodelled"] == [
        {"call": "MPI_File_write", "count": 1, "time_s": 40e-6, "treatment": "kept"},
        {"call": "MPI_Type_commit", "count": 1, "time_s": 3e-6, "treatment": local},
    ]


def test_a_sends_tail_holds_its_cpu_but_not_its_message(ends):
    assert ends(one_message(10_000), network__send_tail="30us") == [30, 15]
    assert ends(one_message(100_000), network__send_tail="30us") == [110 + 30, 115]
    program = Program(2)
    program.collective("bcast", 100_000, root=0)
    assert ends(program, network__send_tail="30us") == [110 + 30, 115]
    program = Program(2)
    program.collective("barrier")
    assert ends(program, network__send_tail="30us", **OVERHEADS) == [1 + 30 + 2] * 2


def test_a_wait_pays_for_each_message_while_the_next_is_on_its_way(ends):
    program = Program(2)
    for _ in range(3):
        program.send(0, 1, 0)
        program.compute(0, 10 * US)
    program.wait(1, *(program.irecv(1, 0) for _ in range(3)))
    assert ends(program, network__recv_overhead="2us") == [30, 20 + 5 + 2]


@pytest.mark.parametrize(("buffer", "freed"), [("30kB", 10 + 70), ("1MB", 10)])
def test_a_send_buffer_frees_the_sender_of_a_rendezvous_early(ends, buffer, freed):
    assert ends(one_message(100_000), network__send_buffer=buffer) == [freed, 10 + 100 + 5]
