"""What a user should know before trusting a recording."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from dimsim.formats.recording.clocks import message_calls
from dimsim.formats.recording.communication import Started
from dimsim.formats.recording.folder import Process
from dimsim.formats.recording.records import Kind
from dimsim.trace import Operation, Trace

_SHORT_BURST_NS = 100_000
_RANKS_NAMED = 8


def _ranks(ranks: list[int]) -> str:
    more = f" and {len(ranks) - _RANKS_NAMED:,} more" if len(ranks) > _RANKS_NAMED else ""
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:_RANKS_NAMED]))}{more}"


def about_truncation(processes: list[Process], ranks: int) -> list[str]:
    by_cause = defaultdict(list)
    for process in processes:
        if process.faults:
            by_cause[process.faults[0]].append(process.rank)
        elif not process.ended_well:
            when = "after" if process.definitions["finalize"] else "before"
            by_cause[f"it breaks off {when} MPI_Finalize"].append(process.rank)
    if len(processes) < ranks:
        present = [process.rank for process in processes]
        by_cause["it has no file"] = np.setdiff1d(np.arange(ranks), present).tolist()
    return [f"the trace of {_ranks(who)} is truncated: {cause}" for cause, who in by_cause.items()]


def about_clocks(trace: Trace, processes: list[Process]) -> Iterator[str]:
    if trace.timing == "bursts_only":
        duration = trace.bursts.duration
        short = duration[duration < _SHORT_BURST_NS].sum() / max(1, duration.sum())
        yield (
            "bursts were taken from each thread's CPU time, so the run has no time of its own: "
            f"predict one with -m MACHINE. {100 * short:.1f} % of the compute time is in bursts "
            "under 100 µs, which cold caches can inflate several times when ranks share cores"
        )
        return
    cores = {process.host: process.facts["cores"] for process in processes}
    for host, count in Counter(process.host for process in processes).items():
        if count > cores[host]:
            yield (
                f"{count} processes ran on the {cores[host]} cores of {host}, so bursts may "
                "include time spent waiting for a core; record with --clock cpu"
            )
            return


def about_communication(trace: Trace, started: Started, inter: set[int]) -> Iterator[str]:
    messages, paused = trace.messages, "paused" in trace.overhead_names
    hint = "; pause and resume only where no message is under way" if paused else ""
    unreceived = np.count_nonzero(messages.post_call < 0)
    unsent = np.count_nonzero(messages.send_call < 0)
    if unreceived or unsent:
        yield f"{unreceived:,} sends have no receive and {unsent:,} receives no send{hint}"
    send, receive = message_calls(trace)
    early = np.count_nonzero(trace.calls.end[receive] < trace.calls.begin[send])
    if early and trace.timing == "measured":
        cause = hint or "; threads that use one tag and peer at once cannot be told apart"
        yield f"{early:,} messages seem to arrive before they were sent{cause}"
    transfers = (started.kind == Kind.SEND) | (started.kind == Kind.RECEIVE)
    if outside := np.count_nonzero(transfers & (started.peer < 0) & ~started.open):
        yield f"{outside:,} messages to or from processes outside the trace are left out"
    if unsettled := np.count_nonzero(started.open & (started.done_call >= 0)):
        yield f"{unsettled:,} wildcard receives are left out: MPI did not say what they received"
    moving = trace.collectives.communicator[trace.collectives.operation != Operation.SETUP]
    if across := np.count_nonzero(np.isin(moving, list(inter))):
        yield (
            f"{across:,} collective calls on intercommunicators are treated as collectives over "
            "both groups together"
        )


def about_jobs(processes: list[Process]) -> Iterator[str]:
    jobs = {process.facts["job"] for process in processes if not process.facts["spawned"]}
    if len(jobs) > 1:
        yield f"the command started {len(jobs)} MPI jobs, whose ranks are numbered in turn"


def about_runtimes(processes: list[Process]) -> Iterator[str]:
    if any(process.definitions["unknown_python"] for process in processes):
        yield "calls from Python have no sites: this version of Python keeps its frames elsewhere"
    if any(process.definitions["openmp_tasks"] for process in processes):
        yield "OpenMP tasks that run while a thread waits at a barrier are counted as waiting"
