"""Several sites in the dimemas model. Times are microseconds, and a message is 1 MB."""

import pytest

import dimsim
from tests.replay.programs import US, Program

SIZE = 1_000_000


@pytest.fixture(params=["native", "simpy"])
def ends(request):
    def replay(program, nodes, sites=({}, {}), wan=None, **keys):
        data = {"model": "dimemas", "eager_limit": "unlimited", "intranode": {}, **keys}
        target = dimsim.Machine.from_dict(
            {**data, "nodes": nodes, "sites": list(sites), "wan": wan or {}}
        )
        result = dimsim.simulate(program.trace(), target, engine=request.param)
        return pytest.approx([end * 1e6 for end in result.rank_end_s], abs=1e-9)

    return replay


def test_both_directions_share_a_dedicated_line(ends):
    program = Program(2)
    program.compute(1, 10 * US)
    for rank in (0, 1):
        program.send(rank, 1 - rank, SIZE)
        program.recv(rank, 1 - rank)
    line = {"sites": [0, 1], "bandwidth": "1GB/s"}
    assert ends(program, [{}, {"site": 1}], wan={"connections": [line]}) == [2000, 1000]


def test_entering_a_reduce_costs_the_wan_latency(ends):
    program = Program(2)
    program.collective("reduce", SIZE, root=0)
    wan = {"latency": "200us", "bandwidth": "1GB/s"}
    assert ends(program, [{}, {"site": 1}], wan=wan) == [1200, 1200]


def test_a_collective_pays_the_last_sites_wan_latency_and_no_flight_within_a_site(ends):
    program = Program(2)
    program.collective("bcast", root=0)
    nodes = [{"wan_latency": "100us"}, {"site": 1, "wan_latency": "30us"}]
    sites = [{"flight_times": ["9ms", "1ms"]}, {"flight_times": ["2ms", "9ms"]}]
    assert ends(program, nodes, sites) == [2 * 30 + 1000 + 2000] * 2


def test_a_collective_across_sites_keeps_messages_off_the_wan(ends):
    program = Program(4)
    program.collective("allreduce", SIZE, on=program.communicator([0, 2]))
    program.compute(1, 10 * US)
    program.send(1, 3, SIZE)
    program.recv(3, 1)
    nodes = [{"count": 2}, {"count": 2, "site": 1}]
    assert ends(program, nodes, wan={"bandwidth": "1GB/s"}) == [2000, 10, 2000, 3000]


def test_each_site_of_a_collective_pays_its_own_latency(ends):
    program = Program(4)
    program.collective("bcast", root=0)
    nodes = [{"count": 2, "latency": "1us"}, {"count": 2, "site": 1, "latency": "50us"}]
    assert ends(program, nodes) == [2 * 50] * 4


def test_latency_counts_twice_in_choosing_the_dearest_site(ends):
    program = Program(4)
    program.collective("allreduce", SIZE)
    nodes = [{"count": 2}, {"count": 2, "site": 1, "latency": "600us"}]
    assert ends(program, nodes, [{"bandwidth": "1GB/s"}, {}]) == [2 * 600] * 4
