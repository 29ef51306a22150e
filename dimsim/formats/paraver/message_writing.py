"""Gives messages their four times, and the details without which they would read back changed."""

import numpy as np

from dimsim.formats.paraver import codes
from dimsim.formats.paraver.messages import first_call_at, implied_by_send, tie_messages
from dimsim.trace import NONE, Messages, Trace
from dimsim.trace.table import Column


def message_records(trace: Trace) -> tuple[dict[str, Column], dict[int, Column]]:
    """In file order, as the scanner would give them. A detail that is not needed is NONE."""
    known = np.flatnonzero((trace.messages.sender != NONE) & (trace.messages.receiver != NONE))
    records = _with_times(trace, trace.messages.take(known))
    order = np.argsort(records["physical_send"], kind="stable")
    records = {name: values[order] for name, values in records.items()}
    messages = trace.messages.take(known[order])

    guessed = tie_messages(trace, dict(records), {})
    details = {}
    for kind, column, side, time in (
        (codes.SEND_PLACE, "send_call", "sender", "logical_send"),
        (codes.POST_PLACE, "post_call", "receiver", "logical_receive"),
        (codes.RECEIVE_PLACE, "recv_call", "receiver", "physical_receive"),
    ):
        call = getattr(messages, column)
        place = np.where(
            call == NONE, 0, call - first_call_at(trace, records[side], records[time]) + 1
        )
        details[kind] = np.where(call == getattr(guessed, column), NONE, place)

    implied = implied_by_send(trace, messages.send_call)
    done, probe = messages.send_done_call, messages.probe_call
    place = np.where(done == NONE, 0, done - messages.send_call + 1)
    details[codes.SEND_DONE_AFTER] = np.where(done == implied["send_done_call"], NONE, place)
    details[codes.PROBED_BEFORE] = np.where(probe == NONE, NONE, messages.recv_call - probe)
    flags = messages.flags.astype(np.int32)
    details[codes.MESSAGE_FLAGS] = np.where(flags == implied["flags"], NONE, flags)
    details[codes.TURN] = _turns(messages.recv_call, order)
    return records, {kind: values for kind, values in details.items() if (values >= 0).any()}


def _with_times(trace: Trace, messages: Messages) -> dict[str, Column]:
    """A send that the trace lacks is put at its start, and a receive at its end."""
    calls = trace.calls

    def of(column: Column, call: Column, otherwise: Column | int) -> Column:
        return np.where(call == NONE, otherwise, np.append(column, column.dtype.type(0))[call])

    send, post, receive = messages.send_call, messages.post_call, messages.recv_call
    # prv2dim gives what happens at an instant to a call that ends then, so go just inside the next.
    entry = calls.begin + ((calls.begin == np.roll(calls.end, 1)) & (calls.duration > 1))
    posted = np.where(post == receive, of(entry, post, 0), of(calls.end, post, 0))
    unposted = of(entry, receive, trace.runtime_ns)
    exchanged = (send == receive) | np.isin(send, receive[receive != NONE], kind="table")
    logical_send = of(entry, send, 0)
    return {
        "sender": of(calls.location, send, messages.sender),
        "receiver": of(calls.location, receive, of(calls.location, post, messages.receiver)),
        "tag": messages.tag,
        "bytes": messages.bytes,
        "logical_send": logical_send,
        "physical_send": np.where(exchanged, logical_send, of(calls.end, send, 0)),
        "logical_receive": np.where(post == NONE, unposted, posted),
        "physical_receive": of(calls.end, receive, trace.runtime_ns),
    }


def _turns(call: Column, original_row: Column) -> Column:
    """Only for the messages of a call whose order the sorting by time has changed."""
    by_call = np.lexsort((original_row, call))
    same_call = call[by_call[1:]] == call[by_call[:-1]]
    changed = call[by_call[1:][same_call & (by_call[1:] < by_call[:-1])]]
    turn = np.empty(len(call), np.int64)
    turn[by_call] = np.arange(len(call)) - np.searchsorted(call[by_call], call[by_call])
    return np.where(np.isin(call, changed[changed != NONE]), turn, NONE)
