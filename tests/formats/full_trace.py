"""A small trace with something in every field."""

from dataclasses import fields

import numpy as np

from dimsim import trace as t
from dimsim.trace.table import Table

ODD_NAME = '</script><b>"=1+1"\\ é\n'


def full_trace(start=0):
    def at(*times):
        return start + np.array(times)

    return t.Trace(
        ranks=2,
        runtime_ns=start + 1000,
        timing="predicted",
        locations=t.Locations(rank=[0, 1, 0], thread=[0, 0, 1], kind=[0, 0, 1], node=[0, 0, 0]),
        calls=t.Calls(
            location=[0, 0, 1, 1],
            begin=at(100, 500, 50, 600),
            end=at(200, 700, 250, 700),
            function=[0, 2, 1, 2],
            site=[0, -1, 0, -1],
        ),
        bursts=t.Bursts(location=[0, 0, 1, 1], begin=at(0, 200, 0, 250), end=at(100, 450, 50, 600)),
        overheads=t.Overheads(location=[0], begin=at(450), end=at(500), name=[0]),
        regions=t.Regions(
            location=[0, 0], begin=at(0, 200), end=at(800, 400), name=[0, 1], depth=[0, 1]
        ),
        device_work=t.DeviceWork(
            location=[2], begin=at(300), end=at(490), kind=[1], bytes=[64], launched=at(210)
        ),
        messages=t.Messages(
            sender=[0],
            receiver=[1],
            tag=[7],
            communicator=[0],
            bytes=[2**40 + 1],
            send_call=[0],
            send_done_call=[0],
            post_call=[2],
            recv_call=[2],
        ),
        collectives=t.Collectives(
            call=[1, 3],
            done_call=[1, 3],
            operation=[t.Operation.ALLTOALLV] * 2,
            sent=[8, 0],
            received=[0, 8],
            instance=[0, 0],
        ),
        peer_bytes=t.PeerBytes(collective=[0], peer=[1], bytes=[8]),
        events=t.Events(location=[1], time=at(300), type=[2**40], value=[-3]),
        samples=t.Samples(location=[0], time=at(30), site=[0]),
        counters={t.INSTRUCTIONS: [2**62, -1, 5, 6], "begin": [1, 2, 3, 4]},
        sample_counters={t.CYCLES: [9]},
        communicators=([0, 1], [1]),
        function_names=("MPI_Send", "MPI_Recv", "MPI_Alltoallv"),
        region_names=("solve", ODD_NAME),
        overhead_names=("GPU wait",),
        device_work_names=("copy",),
        node_names=("n1",),
        sites=((t.Frame("f", "a.py", 3), t.Frame("main")),),
        event_types={2**40: t.EventType("phase", {-3: "odd"})},
        truncated=True,
        partners_may_be_missing=False,
        warnings=("be careful",),
        metadata={"command": ["a", 1.5, None]},
    )


def contents(trace):
    """Every field that a file keeps, in a form that `==` compares."""

    def plain(value):
        if isinstance(value, Table):
            value = value.columns()
        if isinstance(value, np.ndarray):
            return (value.dtype, value.tolist())
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return (type(value), [*map(plain, value)]) if isinstance(value, tuple) else value

    kept = [spec.name for spec in fields(trace) if spec.name not in ("source", "format")]
    return {name: plain(getattr(trace, name)) for name in kept}
