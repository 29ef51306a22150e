"""Write OTF2 archives with the format's own Python bindings, laid out as Score-P does."""

from contextlib import contextmanager

import pytest

otf2 = pytest.importorskip("otf2", reason="needs the otf2 package")


class Run:
    def __init__(self, archive, ranks):
        self.archive, self.define = archive, archive.definitions
        self.node = self.define.system_tree_node("node1")
        self.processes = [
            self.define.location_group(f"rank {r}", system_tree_parent=self.node)
            for r in range(ranks)
        ]
        # Defined in reverse, so that a location's id is not its rank.
        self.mains = [self.define.location("main", group=p) for p in self.processes[::-1]][::-1]
        self._group("all", otf2.GroupType.COMM_LOCATIONS, self.mains)
        self.world = self.communicator("world", range(ranks))
        self.ranks = [archive.event_writer_from_location(main) for main in self.mains]

    def _group(self, name, kind, members):
        return self.define.group(name, group_type=kind, paradigm=otf2.Paradigm.MPI, members=members)

    def group(self, name, ranks):
        return self._group(name, otf2.GroupType.COMM_GROUP, [self.mains[r] for r in ranks])

    def communicator(self, name, ranks=None):
        if ranks is None:
            return self.define.comm(name, self._group(name, otf2.GroupType.COMM_SELF, []))
        return self.define.comm(name, self.group(name, ranks))

    @contextmanager
    def region(self, writer, name, begin, end, **properties):
        region = self.define.region(name, **properties)
        writer.enter(begin, region)
        yield writer
        writer.leave(end, region)

    def call(self, rank, name, begin, end):
        return self.region(self.ranks[rank], name, begin, end, paradigm=otf2.Paradigm.MPI)

    def plain(self, writer, name, begin, end, **properties):
        with self.region(writer, name, begin, end, **properties):
            pass


@contextmanager
def writing(folder, ranks, ticks_per_second=10**9):
    with otf2.writer.open(str(folder), timer_resolution=ticks_per_second) as archive:
        yield Run(archive, ranks)


def write_ring(folder, ranks, iterations):
    with writing(folder, ranks) as run:
        for rank in range(ranks):
            for time in range(0, 100 * iterations, 100):
                run.plain(run.ranks[rank], "work", time, time + 50 + rank)
                with run.call(rank, "MPI_Sendrecv", time + 70, time + 90) as events:
                    events.mpi_send(time + 70, (rank + 1) % ranks, run.world, 1, 64)
                    events.mpi_recv(time + 90, (rank - 1) % ranks, run.world, 1, 64)
