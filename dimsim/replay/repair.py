"""Mends a measured trace whose replay deadlocks although the run itself did not."""

import numpy as np

from dimsim.trace import NONE, MessageFlag, Messages, Trace
from dimsim.trace.checks import impossible_messages


def unlink_impossible(trace: Trace) -> tuple[Trace, int]:
    """Each message that arrived before it left becomes a lone send and a lone receive."""
    rows = impossible_messages(trace)
    messages, nothing = trace.messages, np.full(len(rows), NONE)
    sends = messages.take(rows).replace(post_call=nothing, recv_call=nothing, probe_call=nothing)
    send_call, send_done_call = messages.send_call.copy(), messages.send_done_call.copy()
    send_call[rows] = send_done_call[rows] = NONE
    receives = messages.replace(send_call=send_call, send_done_call=send_done_call)
    return trace.replace(messages=Messages.concatenate([receives, sends])), len(rows)


def buffer_early_sends(trace: Trace) -> tuple[Trace, int]:
    """A send that really returned before its receive was posted does not wait for it."""
    messages = trace.messages
    early = (messages.send_done_call >= 0) & (messages.post_call >= 0)
    if trace.timing == "bursts_only":  # no times to go by, but the recorded run did finish
        early &= (messages.flags & MessageFlag.SYNCHRONOUS.value) == 0
    else:
        early &= trace.calls.end[messages.send_done_call] <= trace.calls.begin[messages.post_call]
    flags = messages.flags | early * np.uint8(MessageFlag.BUFFERED)
    return trace.replace(messages=messages.replace(flags=flags)), int(np.count_nonzero(early))
