"""An algorithm is a list of rounds; the engines want each member's own list of steps."""

from typing import NamedTuple

import numpy as np

from dimsim.replay.plan import Steps
from dimsim.trace import NONE
from dimsim.trace.table import Column


class Pairs(NamedTuple):
    """A round in which each member sends at most one message and receives at most one."""

    senders: Column
    receivers: Column
    share: Column | float = 1.0  # of the collective's size
    combines: bool = False


class Shifts(NamedTuple):
    """Every member sends to those so many places on, then receives. It takes no memory per member.

    With several distances the messages must be eager: nobody receives until all are sent.
    """

    distances: range
    share: float = 1.0
    combines: bool = False


Round = Pairs | Shifts


class Part(NamedTuple):
    """A schedule runs as one part or two."""

    steps: Steps
    first_step: Column | None  # of each member; None if all run them all, from their own place


def among(members: Column, rounds: list[Round]) -> list[Round]:
    """An algorithm for members 0, 1, 2 ... as run by the given ones."""
    renamed: list[Round] = []
    for own in rounds:
        if isinstance(own, Pairs):
            renamed.append(
                own._replace(senders=members[own.senders], receivers=members[own.receivers])
            )
        else:
            renamed += [
                Pairs(members, np.roll(members, -distance), own.share, own.combines)
                for distance in own.distances
            ]
    return renamed


def reversed_rounds(rounds: list[Round], combines: bool = False) -> list[Round]:
    """The same messages the other way round: a scatter becomes a gather."""
    pairs = [own for own in rounds if isinstance(own, Pairs)]
    return [Pairs(own.receivers, own.senders, own.share, combines) for own in reversed(pairs)]


def schedule_of(rounds: list[Round], members: int) -> list[Part]:
    """Shifts that end a schedule stay shared; anything before them is listed member by member."""
    listed = max((at + 1 for at, own in enumerate(rounds) if isinstance(own, Pairs)), default=0)
    pairs = [own for own in among(np.arange(members), rounds[:listed]) if isinstance(own, Pairs)]
    shifts = [own for own in rounds[listed:] if isinstance(own, Shifts)]
    parts = [_listed_steps(pairs, members)] if pairs else []
    return parts + ([Part(_shared_steps(shifts, members), None)] if shifts else [])


def _listed_steps(pairs: list[Pairs], members: int) -> Part:
    sizes = [len(own.senders) for own in pairs]
    number = np.repeat(np.arange(len(pairs)), sizes)
    senders = np.concatenate([own.senders for own in pairs])
    receivers = np.concatenate([own.receivers for own in pairs])
    # A step for each (member, round) in which the member has something to do.
    keys, step = np.unique(
        np.concatenate([senders, receivers]) * len(pairs) + np.tile(number, 2), return_inverse=True
    )
    sending, receiving = np.split(step, 2)
    first_step = np.searchsorted(keys, np.arange(members + 1) * len(pairs))

    def spread(steps: Column, values: Column, fill: float = 0) -> Column:
        whole = np.full(len(keys), fill, values.dtype)
        whole[steps] = values
        return whole

    shares = [np.broadcast_to(own.share, size) for own, size in zip(pairs, sizes, strict=True)]
    steps = Steps(
        send_to=spread(sending, receivers, NONE),
        receive_from=spread(receiving, senders, NONE),
        peer_step=spread(sending, receiving - first_step[receivers]),
        share=spread(sending, np.concatenate(shares).astype(float)),
        combines=spread(receiving, np.array([own.combines for own in pairs])[number]),
    )
    return Part(steps, first_step)


def _shared_steps(rounds: list[Shifts], members: int) -> Steps:
    rows: list[tuple[int, int, int, float, bool]] = []
    for distances, share, combines in rounds:
        if len(distances) == 1:
            rows.append((distances[0], members - distances[0], len(rows), share, combines))
            continue
        for distance in distances:
            rows.append((distance, NONE, len(rows) + len(distances), share, False))
        rows += [(NONE, members - distance, 0, 0.0, combines) for distance in distances]
    return Steps(**dict(zip(Steps().columns(), np.array(rows).T, strict=False)))
