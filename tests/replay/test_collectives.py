"""Textbook costs, with a = 5 us of latency and a byte a nanosecond (Thakur et al., 2005)."""

import numpy as np
import pytest

import dimsim
from dimsim.replay.collectives.algorithms import ALGORITHMS
from dimsim.replay.collectives.rounds import among
from dimsim.replay.collectives.selection import library_choice
from dimsim.replay.collectives.two_level import two_level
from dimsim.replay.lowering import lower
from dimsim.trace import Operation, PeerBytes
from tests.replay.machines import machine
from tests.replay.programs import US, Program

A, P, LOG, M = 5 * US, 16, 4, 16_000
PART = (P - 1) / P


def ends_ns(trace, engine="native", **settings):
    result = dimsim.simulate(trace, machine(eager_limit="unlimited", **settings), engine=engine)
    return np.array(result.rank_end_s) * 1e9


def alone(operation, size=M, ranks=P, root=0):
    program = Program(ranks)
    program.collective(operation, size, root)
    return program.trace()


@pytest.mark.parametrize("engine", ["native", "simpy"])
@pytest.mark.parametrize(
    ("operation", "algorithm", "expected"),
    [
        ("barrier", "dissemination", LOG * A),
        ("barrier", "recursive_doubling", LOG * A),
        ("bcast", "binomial", LOG * (A + M)),
        ("bcast", "scatter_doubling", 2 * LOG * A + 2 * PART * M),
        ("bcast", "scatter_ring", (LOG + P - 1) * A + 2 * PART * M),
        ("reduce", "binomial", LOG * (A + M)),
        ("reduce", "rabenseifner", 2 * LOG * A + 2 * PART * M),
        ("gather", "binomial", LOG * A + (P - 1) * M),
        ("scatter", "binomial", LOG * A + (P - 1) * M),
        ("allreduce", "recursive_doubling", LOG * (A + M)),
        ("allreduce", "rabenseifner", 2 * LOG * A + 2 * PART * M),
        ("allreduce", "ring", 2 * (P - 1) * A + 2 * PART * M),
        ("allreduce", "binomial", 2 * LOG * (A + M)),
        ("allgather", "recursive_doubling", LOG * A + (P - 1) * M),
        ("allgather", "bruck", LOG * A + (P - 1) * M),
        ("allgather", "ring", (P - 1) * (A + M)),
        ("alltoall", "pairwise", (P - 1) * (A + M)),
        ("alltoall", "bruck", LOG * (A + P / 2 * M)),
        ("reduce_scatter", "recursive_halving", LOG * A + PART * M),
        ("reduce_scatter", "pairwise", (P - 1) * A + PART * M),
        ("scan", "recursive_doubling", LOG * (A + M)),
        ("scan", "linear", (P - 1) * (A + M)),
    ],
)
def test_textbook_cost(operation, algorithm, expected, engine):
    named = {f"collectives__algorithms__{operation}": algorithm}
    assert ends_ns(alone(operation, root=3), engine, **named).max() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("operation", "algorithm"),
    [("alltoall", "scattered"), ("gather", "linear"), ("scatter", "linear"), ("bcast", "linear")],
)
def test_messages_sent_at_once_share_a_link(operation, algorithm):
    named = {f"collectives__algorithms__{operation}": algorithm, "network__topology": "star"}
    assert ends_ns(alone(operation), **named).max() == pytest.approx(A + (P - 1) * M)


def test_reductions_pay_for_combining():
    settings = {"collectives__reduce_bandwidth": "0.5GB/s"}
    runtime = ends_ns(alone("allreduce"), **settings).max()
    assert runtime == pytest.approx(2 * LOG * A + 2 * PART * M + 2 * PART * M)


def reached(rounds, n):
    """knows[i, j]: whether member i has heard from member j, however indirectly."""
    knows = np.eye(n, dtype=bool)
    for pairs in among(np.arange(n), rounds):
        assert len(set(pairs.senders)) == len(set(pairs.receivers)) == len(pairs.senders)
        knows[pairs.receivers] |= knows[pairs.senders]
    return knows


def assert_complete(operation, knows):
    if operation in (Operation.BCAST, Operation.SCATTER, Operation.SCATTERV):
        assert knows[:, 0].all()
    elif operation in (Operation.REDUCE, Operation.GATHER, Operation.GATHERV):
        assert knows[0].all()
    elif operation in (Operation.SCAN, Operation.EXSCAN):
        assert np.array_equal(knows, np.tri(len(knows), dtype=bool))
    else:
        assert knows.all()


@pytest.mark.parametrize("operation", ALGORITHMS, ids=lambda operation: operation.name)
def test_every_algorithm_delivers_for_any_number_of_members(operation):
    for name, algorithm in ALGORITHMS[operation].items():
        for n in (2, 3, 6, 7, 8, 13, 40):
            assert_complete(operation, reached(algorithm(n), n))
            named = {f"collectives__algorithms__{operation.name.lower()}": name}
            trace = alone(operation.name.lower(), 100_000, n, root=1)
            assert dimsim.simulate(trace, machine(**named)).runtime_s > 0  # rendezvous, no deadlock


@pytest.mark.parametrize("name", ["barrier", "bcast", "reduce", "allreduce"])
def test_two_levels_deliver_with_uneven_nodes(name):
    operation, node = Operation[name.upper()], np.array([2, 0, 2, 1, 0, 2, 2, 2, 3])
    for across in ALGORITHMS[operation].values():
        assert_complete(operation, reached(two_level(operation, node, across), len(node)))


def test_two_levels_cross_the_network_only_between_leaders():
    settings = {"placement__ranks_per_node": 4, "intranode": {"latency": 1e-6}}
    settings["intranode"]["bandwidth"] = "unlimited"
    assert ends_ns(alone("allreduce", 1000), **settings).max() == pytest.approx(
        2 * US + 2 * (A + 1000) + 2 * US
    )


def test_rooted_collectives_are_no_barriers():
    for name, late, free in (("bcast", 3, 0), ("reduce", 0, 3)):
        program = Program(4)
        program.compute(late, 1000 * US)
        program.collective(name, 8, root=0)
        assert ends_ns(program.trace())[free] == 0


def test_a_nonblocking_collective_runs_behind_computation():
    for busy, expected in ((0, 2 * (A + 1000)), (50 * US, 50 * US)):
        program = Program(4)
        requests = program.collective("allreduce", 1000, blocking=False)
        for rank, request in enumerate(requests):
            program.compute(rank, busy)
            program.wait(rank, request)
        assert ends_ns(program.trace()) == pytest.approx([expected] * 4)


@pytest.mark.parametrize("engine", ["native", "simpy"])
def test_v_collectives_send_each_peer_its_own_size(engine):
    scatter = alone("scatterv", [0, 1000, 9000], ranks=3)
    assert ends_ns(scatter, engine) == pytest.approx([0, A + 1000, A + 9000])
    exchange = alone("alltoallv", [7000, 0, 0], ranks=3)
    exchange = exchange.replace(peer_bytes=PeerBytes(collective=[0], peer=[2], bytes=[7000]))
    assert ends_ns(exchange, engine) == pytest.approx([A, A, A + 7000])


@pytest.mark.parametrize(
    ("library", "operation", "members", "size", "expected"),
    [
        ("mpich", "allreduce", 64, 2048, "recursive_doubling"),
        ("mpich", "allreduce", 64, 2049, "rabenseifner"),
        ("mpich", "alltoall", 8, 256, "bruck"),
        ("mpich", "alltoall", 8, 40_000, "pairwise"),
        ("mpich", "bcast", 7, 10**7, "binomial"),
        ("mpich", "bcast", 12, 20_000, "scatter_ring"),
        ("mpich", "allgather", 6, 100, "bruck"),
        ("openmpi", "allreduce", 2, 20_000, "ring"),
        ("openmpi", "allreduce", 8, 4096, "recursive_doubling"),
    ],
)
def test_the_library_chooses_by_size_and_members(library, operation, members, size, expected):
    assert library_choice(library, Operation[operation.upper()], members, size) == expected


def test_an_unknown_algorithm_gets_a_suggestion():
    with pytest.raises(dimsim.InputError, match="did you mean 'rabenseifner'"):
        ends_ns(alone("allreduce"), collectives__algorithms__allreduce="rabenseifer")


def test_the_plan_of_a_huge_all_to_all_grows_with_the_ranks_not_the_pairs():
    plan = lower(alone("alltoall", 100_000, ranks=4096), machine())
    assert (len(plan.operations), len(plan.expansion.steps)) == (4096, 4095)
