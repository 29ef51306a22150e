"""A network written in Python: every node shares one radio channel and pays to tune in.

python experiments/custom_network.py TRACE
"""

import sys
from collections.abc import Generator

import simpy

import dimsim


class SharedChannel(dimsim.CustomNetwork):
    def start(self, env: simpy.Environment, nodes: int) -> None:
        self.channel = simpy.Resource(env, capacity=1)

    def transfer(
        self, env: simpy.Environment, source: int, destination: int, size: int
    ) -> Generator[simpy.Event, None, None]:
        with self.channel.request() as turn:
            yield turn
            yield env.timeout(20_000 + 8 * size)  # nanoseconds: 20 us, then 1 Gbit/s


if __name__ == "__main__":
    trace = dimsim.load(sys.argv[1])
    for label, network in (("switched", None), ("one channel", SharedChannel())):
        print(f"{label}: {dimsim.simulate(trace, 'ethernet-1g', network=network).runtime_s:.6f} s")
