"""Apply the GPU's and the CPU's rules to runs."""

from dataclasses import dataclass

import numpy as np

from dimsim.compute.forest.cpu_rules import WORKER_NAMES, cpu_findings
from dimsim.compute.forest.findings import Counters, Finding
from dimsim.compute.forest.gpu_rules import gpu_findings
from dimsim.compute.forest.runs import Runs
from dimsim.files.csv_tables import folded


@dataclass(frozen=True)
class Bottleneck:
    pattern: str
    evidence: str
    remedy: str
    machine: str | None
    at: dict[str, float]  # the parameters of the run that gave the evidence
    share_of_runs: float  # of that machine's, that show the pattern


def find_bottlenecks(runs: Runs) -> tuple[Bottleneck, ...]:
    """The patterns in each machine's largest run: on the most cores, and of those the longest."""
    names, machine = runs.machine_numbers()
    return tuple(
        found
        for index, name in enumerate(names)
        for found in _on(runs.take(machine == index), name)
    )


def _on(runs: Runs, machine: str) -> list[Bottleneck]:
    key = next((name for name in runs.parameters if folded(name) in WORKER_NAMES), None)
    workers = runs.parameters[key] if key else np.zeros(len(runs))
    sizes = [values for name, values in runs.parameters.items() if name != key]
    problem = np.unique([0 * workers, *sizes], axis=1, return_inverse=True)[1].ravel()
    columns = {**runs.counters, **runs.parameters}
    counters = [
        Counters({n: values[row] for n, values in columns.items()}) for row in range(len(runs))
    ]

    def findings(row: int) -> list[Finding]:
        fewer = np.flatnonzero((problem == problem[row]) & (workers < workers[row]))
        narrower = [(counters[k], runs.time_s[k]) for k in fewer[np.argsort(workers[fewer])]]
        own = counters[row], runs.time_s[row]
        return [*gpu_findings(*own), *cpu_findings(*own, narrower)]

    patterns = [{finding.pattern for finding in findings(row)} for row in range(len(runs))]
    largest = int(np.lexsort((np.nan_to_num(runs.time_s), workers))[-1])
    at = {name: float(values[largest]) for name, values in runs.parameters.items()}
    return [
        Bottleneck(
            *found, machine or None, at, sum(found.pattern in p for p in patterns) / len(runs)
        )
        for found in findings(largest)
    ]
