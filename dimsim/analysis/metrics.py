"""A number for every burst: its duration, a counter, or arithmetic over them.

An expression is parsed into a tree, and only the nodes listed here are computed.
"""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from dimsim.errors import InputError, suggestion
from dimsim.trace import CYCLES, INSTRUCTIONS, UNKNOWN_COUNT, Trace
from dimsim.trace.table import Column

MAX_EXPRESSION_LENGTH = 400
_ENOUGH_FOR_QUANTILES = 200_000

_MISSES = (  # from the outermost cache inwards
    *("PAPI_L3_TCM", "PAPI_L3_DCM", "PAPI_L3_LDM", "'LONGEST_LAT_CACHE:MISS'", "LLC_MISSES"),
    *("PAPI_L2_TCM", "PAPI_L2_DCM", "PAPI_L1_TCM", "PAPI_L1_DCM"),
)
# A name stands for the first of its formulas whose counters the trace has.
_FORMULAS: Mapping[str, tuple[str, ...]] = {
    "instructions": (INSTRUCTIONS,),
    "cycles": (CYCLES,),
    "ipc": (f"{INSTRUCTIONS} / {CYCLES}",),
    "mips": (f"{INSTRUCTIONS} / duration / 1e6",),
    "frequency": (f"{CYCLES} / duration",),
    "cache_miss_ratio": (
        "PAPI_L3_TCM / PAPI_L3_TCA",
        "PAPI_L3_TCM / PAPI_L2_TCM",
        "PAPI_L3_TCM / PAPI_L2_DCM",
        "'LONGEST_LAT_CACHE:MISS' / 'LONGEST_LAT_CACHE:REFERENCE'",
        "LLC_MISSES / LLC_REFERENCES",
        "PAPI_L2_TCM / PAPI_L2_TCA",
        "PAPI_L2_DCM / PAPI_L2_DCA",
        "PAPI_L2_DCM / PAPI_L1_DCM",
        "PAPI_L1_DCM / PAPI_L1_DCA",
        "PAPI_L1_DCM / PAPI_LST_INS",
        "PAPI_L1_DCM / (PAPI_LD_INS + PAPI_SR_INS)",
        *(f"{misses} / {INSTRUCTIONS}" for misses in _MISSES),
    ),
}
_TITLES = {"ipc": "IPC", "mips": "MIPS", "frequency": "frequency (Hz)"}
_OPERATORS: Mapping[type, Callable[..., Column]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_FUNCTIONS: Mapping[str, np.ufunc] = {
    "abs": np.absolute,
    "sqrt": np.sqrt,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "min": np.minimum,
    "max": np.maximum,
}


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    values: Column  # per burst; not-a-number where a counter is unknown or a divisor is zero

    @property
    def is_time(self) -> bool:
        return self.name == "duration"


def burst_metric(trace: Trace, expression: str) -> Metric:
    """`duration` (in s), `ipc`, `PAPI_L1_DCM / instructions`... Quote odd names: `"a:b" * 2`."""
    text = expression.strip()
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise InputError(f"a metric may have at most {MAX_EXPRESSION_LENGTH} characters")
    name = _known_name(text)
    with np.errstate(all="ignore"):
        if text in trace.counters or name == "duration" or name in _FORMULAS:
            values = _variable(trace, text)
        else:
            values = np.broadcast_to(_computed(trace, _parsed(text)), len(trace.bursts))
    if name == "cache_miss_ratio":
        text = f"cache-miss ratio ({_formula(trace, name)})"
    elif name == "duration" or name in _FORMULAS:
        text = _TITLES.get(name, name)
    if not np.isfinite(values).any():
        raise InputError(f"no burst has a value for {text}", trace.source or None)
    return Metric(text, np.where(np.isfinite(values), values, np.nan))


def available_metrics(trace: Trace) -> list[str]:
    return ["duration", *(name for name in _FORMULAS if _formula(trace, name))]


def _known_name(text: str) -> str:
    return text.casefold().replace("-", "_").replace(" ", "_")


def _parsed(text: str) -> ast.expr:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f"cannot read the metric {text!r}; write it like 'PAPI_L1_DCM / instructions * 1000'"
        ) from None


def _formula(trace: Trace, name: str) -> str | None:
    for formula in _FORMULAS[name]:
        counters = [trace.counters.get(counter) for counter in _counters_in(formula)]
        running = [values != UNKNOWN_COUNT for values in counters if values is not None]
        if len(running) == len(counters) and np.logical_and.reduce(running).any():
            return formula
    return None


def _counters_in(formula: str) -> set[str]:
    return set(re.findall(r"[A-Z][\w:]+", formula))


def _lack(trace: Trace, name: str) -> str:
    if any(_counters_in(formula) <= trace.counters.keys() for formula in _FORMULAS[name]):
        return (
            "counters that ran together through a whole burst, and there is no such burst; "
            "where counter sets rotate, `dimsim fold` gives rates from the samples"
        )
    present = ", ".join(trace.counters) or "no counters"
    return f"counters such as {_FORMULAS[name][0]}, but the trace has {present}"


def _variable(trace: Trace, name: str) -> Column:
    by_folded = {counter.casefold(): counter for counter in trace.counters}
    counter = name if name in trace.counters else by_folded.get(name.casefold())
    if counter is not None:
        counts = trace.counters[counter]
        return np.where(counts == UNKNOWN_COUNT, np.nan, counts)
    known = _known_name(name)
    if known == "duration":
        return trace.bursts.duration / 1e9
    if known not in _FORMULAS:
        hint = suggestion(name, [*available_metrics(trace), *trace.counters])
        raise InputError(f"there is no counter or metric {name!r}; {hint}", trace.source or None)
    formula = _formula(trace, known)
    if formula is None:
        raise InputError(f"{name} needs {_lack(trace, known)}", trace.source or None)
    return _computed(trace, _parsed(formula))


def _computed(trace: Trace, node: ast.expr) -> Column:
    match node:
        case ast.Name(id=name) | ast.Constant(value=str(name)):
            return _variable(trace, name)
        case ast.Constant(value=int(number) | float(number)) if abs(number) < 1e308:
            return np.array(float(number))
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)](_computed(trace, left), _computed(trace, right))
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_computed(trace, operand))
        case ast.Call(ast.Name(id=name), arguments, []) if (
            name in _FUNCTIONS and len(arguments) == _FUNCTIONS[name].nin
        ):
            return _FUNCTIONS[name](*(_computed(trace, argument) for argument in arguments))
    raise InputError(
        f"{ast.unparse(node)!r} is not allowed in a metric; use counters, numbers, + - * / **, "
        f"and {', '.join(_FUNCTIONS)}"
    )


def spans_decades(low: float, high: float) -> bool:
    return 0 < 100 * low < high


def bulk_range(values: Column, weight: Column, tail: float) -> tuple[float, float]:
    """The known values' range without a `tail` share of the weight at either end."""
    rows = np.flatnonzero(np.isfinite(values))
    if len(rows) > _ENOUGH_FOR_QUANTILES:
        total = np.cumsum(weight[rows] + 1e-9)
        drawn = np.random.default_rng(0).uniform(0, total[-1], _ENOUGH_FOR_QUANTILES)
        low, high = np.quantile(
            values[rows[np.searchsorted(total, np.sort(drawn))]], [tail, 1 - tail]
        )
    else:
        low, high = np.quantile(
            values[rows], [tail, 1 - tail], weights=weight[rows] + 1e-9, method="inverted_cdf"
        )
    return float(low), float(high)
