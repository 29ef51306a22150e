"""A plan as Python objects for the SimPy engine, with collectives expanded as they are reached."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import simpy

from dimsim.replay.engines.moments import NEVER, STEP_BITS, Moment
from dimsim.replay.plan import NO_COST, Action, Plan, Tariff, Way
from dimsim.trace.table import Table
from dimsim.trace.tables import NONE


@dataclass(eq=False, slots=True)
class Exchange:
    """A transfer or a join, with the events that can be waited for."""

    posted: simpy.Event
    sent: simpy.Event
    arrived: simpy.Event
    row: int = NONE  # in the plan; NONE for a step of a collective's schedule
    source: int = 0
    destination: int = 0
    bytes: float = 0
    tariff: int = NO_COST
    way: int = Way.FREE
    gated: bool = False
    members: int = 0
    order: int = 0  # breaks ties
    post: Moment = NEVER
    start: Moment = NEVER  # when nothing but the network holds it back


class Step(NamedTuple):
    operation: int
    action: int
    cost: int = NO_COST
    amount: float = 0.0
    exchange: Any = None
    order: int = 0


def _row(table: Table, index: int) -> dict[str, Any]:
    return {name: values.item(index) for name, values in table.columns().items()}


class StepReader:
    def __init__(self, plan: Plan, clock: simpy.Environment) -> None:
        self._plan, self._clock = plan, clock
        self._exchange_columns = plan.exchanges.columns()
        self._open: dict[int, Exchange] = {}
        self._uses = plan.uses.tolist()
        self._mailbox: dict[tuple[int, int], Exchange] = {}

    def steps(self, process: int) -> Iterator[Step]:
        operations = self._plan.operations
        for at in range(*self._plan.first_operation[process : process + 2]):
            action, target = operations.action.item(at), operations.target.item(at)
            cost, amount = operations.cost.item(at), operations.amount.item(at)
            if action in (Action.BUSY, Action.EXPAND):
                yield Step(at, Action.BUSY, cost, amount)
            else:
                yield Step(at, action, cost, amount, self._planned(target), at << STEP_BITS)
            if action == Action.EXPAND:
                yield from self._schedule(at, target)

    def _new(self, **facts: Any) -> Exchange:
        return Exchange(self._clock.event(), self._clock.event(), self._clock.event(), **facts)

    def _planned(self, row: int) -> Exchange:
        if row not in self._open:
            facts = {name: values.item(row) for name, values in self._exchange_columns.items()}
            self._open[row] = self._new(row=row, **facts)
        self._uses[row] -= 1
        return self._open[row] if self._uses[row] else self._open.pop(row)

    def _meet(self, member: int, step: int) -> Exchange:
        """The message that a member takes in one of its steps; each end asks once."""
        if (member, step) in self._mailbox:
            return self._mailbox.pop((member, step))
        return self._mailbox.setdefault((member, step), self._new())

    def _schedule(self, at: int, row: int) -> Iterator[Step]:
        expansion = self._plan.expansion
        member = _row(expansion.members, row)
        for number in range(member["steps"]):
            step = _row(expansion.steps, member["first_step"] + number)
            incoming = outgoing = None
            if step["receive_from"] != NONE:
                incoming = self._meet(row, number)
                yield Step(at, Action.POST, exchange=incoming)
            if step["send_to"] != NONE:
                outgoing = self._addressed(member, step)
                cost, order = outgoing.tariff + Tariff.SEND, (at << STEP_BITS) + number
                yield Step(at, Action.SEND, cost, outgoing.bytes, outgoing, order)
                if not outgoing.gated:
                    yield Step(at, Action.BUSY, outgoing.tariff + Tariff.AFTER_SEND)
            if incoming:
                yield Step(at, Action.WAIT_ARRIVED, exchange=incoming)
                yield Step(at, Action.BUSY, incoming.tariff + Tariff.RECEIVE, incoming.bytes)
                if step["combines"]:
                    yield Step(at, Action.BUSY, expansion.combine_cost, incoming.bytes)
            if outgoing and outgoing.gated:
                yield Step(at, Action.WAIT_SENT, exchange=outgoing)
                yield Step(at, Action.BUSY, outgoing.tariff + Tariff.AFTER_SEND)

    def _addressed(self, member: dict[str, Any], step: dict[str, Any]) -> Exchange:
        expansion, node = self._plan.expansion, self._plan.layout.node
        peer = member["first"] + (step["send_to"] + member["rotation"]) % member["count"]
        message = self._meet(peer, step["peer_step"])
        message.source, message.destination = member["rank"], expansion.members.rank.item(peer)
        if member["first_peer"] == NONE:
            message.bytes = math.ceil(step["share"] * member["size"])
        else:
            own = slice(member["first_peer"], member["first_peer"] + member["peers"])
            to_peer = expansion.peer_ranks[own] == message.destination
            message.bytes = int(expansion.peer_bytes[own][to_peer].sum())
        crosses = int(node[message.source] != node[message.destination])
        piece = bisect_right(expansion.piece_starts[crosses], message.bytes) - 1
        message.way, message.tariff = (
            Way.INTRANODE + crosses,
            expansion.tariffs.item(crosses, piece),
        )
        message.gated = bool(message.bytes >= expansion.eager_limits[crosses])
        return message
