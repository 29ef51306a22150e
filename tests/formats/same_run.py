"""A trace as plain values that do not depend on how its names and messages are numbered."""

import numpy as np


def _rows(table, *columns, **named):
    values = [getattr(table, column).tolist() for column in columns]
    values += [[names[at] for at in getattr(table, c).tolist()] for c, names in named.items()]
    return list(zip(*values, strict=True))


def described(trace):
    times, sites = ("location", "begin", "end"), (*trace.sites, None)
    sides = ("send_call", "send_done_call", "post_call", "recv_call", "probe_call")
    sent = trace.messages.send_call >= 0  # without its send, a send's completion means nothing
    messages = trace.messages.replace(
        send_done_call=np.where(sent, trace.messages.send_done_call, -1)
    )
    rows = trace.collectives
    first_call = np.full(len(rows) and rows.instance.max() + 1, len(trace.calls))
    np.minimum.at(first_call, rows.instance, rows.call)
    members = [own.tolist() for own in trace.communicators]
    details = ("call", "done_call", "operation", "sent", "received", "flags")
    return {
        "run": (trace.ranks, trace.runtime_ns, trace.timing, bool(trace.not_replayable)),
        "calls": _rows(trace.calls, *times, function=trace.function_names, site=sites),
        "bursts": _rows(trace.bursts, *times),
        "counters": {name: values.tolist() for name, values in trace.counters.items()},
        "overheads": _rows(trace.overheads, *times, name=trace.overhead_names),
        "regions": _rows(trace.regions, *times, "depth", name=trace.region_names),
        "messages": sorted(_rows(messages, *sides, "sender", "receiver", "bytes", "tag", "flags")),
        "collectives": _rows(rows, *details, communicator=members, instance=first_call.tolist()),
    }
