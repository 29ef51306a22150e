"""Paraver text as Extrae writes it, for a ring of ranks. The benchmark uses it too."""

import random

PCF = """STATES
0    Idle
1    Running

EVENT_TYPE
7  42000050 PAPI_TOT_INS [Instr completed]
7  42000059 (PAPI_TOT_CYC) Total cycles

EVENT_TYPE
0    60000019    User function
VALUES
0   End
1   step
2   __solver..MOD_flux [__solver_MOD_flux]

EVENT_TYPE
0    70000001    Caller at level 1
VALUES
3 exchange

EVENT_TYPE
0    80000001    Caller line at level 1
VALUES
4 42 (halo.c, ring)

EVENT_TYPE
0    1000    Phase
VALUES
1 odd
2 even
"""


class Ring:
    """Each step: compute, Irecv, Isend, Waitall, Sendrecv, Allreduce, and a Bcast from rank 1."""

    def __init__(self, ranks=4, counters=True, seed=1):
        self.ranks, self.counters = ranks, counters
        self.random = random.Random(seed)
        self.clock = [0] * ranks
        self.records = []

    def event(self, rank, time, pairs, length=None):
        if self.counters and length is not None:
            pairs += f":42000050:{3 * length}:42000059:{2 * length}"
        self.records.append((time, f"2:{rank + 1}:1:{rank + 1}:1:{time}:{pairs}"))

    def state(self, rank, end, state):
        begin, self.clock[rank] = self.clock[rank], end
        self.records.append((begin, f"1:{rank + 1}:1:{rank + 1}:1:{begin}:{end}:{state}"))

    def call(self, kind, value, state, work=300, waits=False, details=lambda rank: ""):
        """Every rank computes and then calls; returns the entries and the exits."""
        lengths = [self.random.randint(work, 2 * work) for _ in self.clock]
        entries = [time + length for time, length in zip(self.clock, lengths, strict=True)]
        exits = [(max(entries) if waits else own) + self.random.randint(90, 200) for own in entries]
        for rank, (entry, leave) in enumerate(zip(entries, exits, strict=True)):
            self.state(rank, entry, 1)
            self.state(rank, leave, state)
            callers = ":70000001:3:80000001:4" if self.counters else ""
            self.event(rank, entry, f"{kind}:{value}{details(rank)}{callers}", lengths[rank])
            self.event(rank, leave, f"{kind}:0", leave - entry)
        return entries, exits

    def pass_on(self, logical, physical, posted, received, size):
        for rank in range(self.ranks):
            peer = (rank + 1) % self.ranks
            source = f"{rank + 1}:1:{rank + 1}:1:{logical[rank]}:{physical[rank]}"
            target = f"{peer + 1}:1:{peer + 1}:1:{posted[peer]}:{received[peer]}"
            self.records.append((physical[rank], f"3:{source}:{target}:{size}:7"))

    def mark(self, pairs):
        for rank, time in enumerate(self.clock):
            self.event(rank, time, pairs)

    def step(self, number):
        self.mark(f"60000019:1:1000:{1 + number % 2}:60000019:2")
        _, posted = self.call(50000001, 4, 11, work=50_000)
        self.mark("60000019:0")
        sends = self.call(50000001, 3, 10)
        self.pass_on(*sends, posted, self.call(50000001, 6, 8, waits=True)[1], 65536)
        entries, exits = self.call(50000001, 41, 16, waits=True)
        self.pass_on(entries, entries, entries, exits, 8)
        sizes = ":50100001:8:50100002:8:50100004:1"
        self.call(50000002, 10, 13, waits=True, details=lambda rank: sizes)
        root = ":50100001:64:50100002:0:50100004:1:50100003:1"
        other = ":50100001:0:50100002:64:50100004:1"
        chosen = 1 % self.ranks
        self.call(50000002, 7, 13, waits=True, details=lambda r: root if r == chosen else other)
        self.mark("60000019:0")

    def start(self):
        self.mark("40000001:1")
        self.call(50000003, 31, 15, waits=True)

    def finish(self):
        self.call(50000003, 32, 15)
        self.mark("40000001:0")

    def opening(self, duration):
        tasks = ",".join(["1:1"] * self.ranks)
        members = ":".join(str(rank + 1) for rank in range(self.ranks))
        return (
            f"#Paraver (01/02/2026 at 10:00):{duration}_ns"
            f":1({self.ranks}):1:{self.ranks}({tasks}),1\n"
            f"c:1:1:{self.ranks}:{members}\n"
        )

    def take_text(self):
        records, self.records = sorted(self.records, key=lambda record: record[0]), []
        return "".join(f"{line}\n" for _, line in records)


def ring_file(path, steps=6, **settings):
    ring = Ring(**settings)
    ring.start()
    for number in range(steps):
        ring.step(number)
    ring.finish()
    path.write_text(ring.opening(max(ring.clock)) + ring.take_text())
    path.with_suffix(".pcf").write_text(PCF)
    return path
