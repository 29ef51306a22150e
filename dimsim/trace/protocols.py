"""Which messages wait for their receiver, where a machine gives no eager limit."""

from collections.abc import Container

import numpy as np

from dimsim.trace.model import Trace
from dimsim.trace.mpi import functions_where
from dimsim.trace.table import Column
from dimsim.trace.tables import MessageFlag

# What prv2dim marks as rendezvous, and MPI_Issend, which it leaves out against MPI's rule.
_RENDEZVOUS_CALLS = frozenset(
    f"MPI_{name}" for name in ("Send", "Ssend", "Rsend", "Irsend", "Issend", "Start", "Startall")
)


def has_flag(trace: Trace, flag: MessageFlag) -> Column:
    return (trace.messages.flags & flag.value) != 0


def made_by(trace: Trace, call: Column, functions: Container[str]) -> Column:
    """Whether each call is to one of the functions; NONE is to none."""
    if not len(trace.calls):
        return np.zeros(len(call), bool)
    wanted = functions_where(trace, functions.__contains__)
    return wanted.take(trace.calls.function.take(call)) & (call >= 0)


def marked_rendezvous(trace: Trace) -> Column:
    """A .dim's own mark, or else what prv2dim would write."""
    by_call = made_by(trace, trace.messages.send_call, _RENDEZVOUS_CALLS)
    return has_flag(trace, MessageFlag.MARKED_RENDEZVOUS) | (
        by_call & ~has_flag(trace, MessageFlag.MARKED_EAGER)
    )


def with_forced_protocol(trace: Trace, rendezvous: Column) -> Column:
    """Which messages are rendezvous, once what-ifs have overruled the machine."""
    return has_flag(trace, MessageFlag.FORCED_RENDEZVOUS) | (
        rendezvous & ~has_flag(trace, MessageFlag.FORCED_EAGER)
    )
