"""What transfers queue for or share. Each network has a SimPy form and a compiled one."""

from dimsim.machine import Machine
from dimsim.replay.networks.model import NetworkModel
from dimsim.replay.plan import Plan

__all__ = ["NetworkModel", "contended_network"]


def contended_network(plan: Plan, machine: Machine) -> NetworkModel | None:
    """None if no transfer can delay another."""
    if machine.model == "dimemas":
        from dimsim.replay.networks.pools import link_pools

        return link_pools(plan, machine)
    from dimsim.replay.networks.sharing import shared_links

    return shared_links(plan, machine)
