import numpy as np
import pytest

from dimsim.analysis.histogram import histogram
from dimsim.analysis.metrics import burst_metric
from dimsim.errors import InputError
from dimsim.trace import CYCLES, INSTRUCTIONS
from tests.analysis.stencil import SOLVE_IPC, UPDATE_IPC, serial, stencil


def with_counters(trace, **counters):
    columns = {name: np.resize(values, len(trace.bursts)) for name, values in counters.items()}
    return trace.replace(counters={**trace.counters, **columns})


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("duration", [1e-3, 2e-4]),
        (" IPC ", [2, 0.5]),
        ("frequency", [2e9, 2e9]),
        ("mips", [4000, 1000]),
        ("papi_tot_cyc", [2e6, 4e5]),
        ("cache-miss-ratio", [0.25, np.nan]),
        ("-(1 + ipc) ** 2 * 2", [-18, -4.5]),
        ("max(log2(ipc), 0)", [1, 0]),
        ("page-faults", [3, 3]),
        ('"page-faults" / duration', [3000, 15000]),
        ("1 / (ipc - 2)", [np.nan, -1 / 1.5]),
    ],
)
def test_arithmetic_over_counters(expression, expected):
    counters = {"PAPI_L2_DCM": [25, -1], "PAPI_L1_DCM": [100], "page-faults": [3]}
    values = burst_metric(with_counters(stencil(1, 1), **counters), expression).values
    assert values == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("misses", ["PAPI_L1_DCM", "PAPI_L2_TCM", "LONGEST_LAT_CACHE:MISS"])
def test_the_cache_miss_ratio_says_which_counters_it_divides(misses):
    metric = burst_metric(with_counters(stencil(), **{misses: [100]}), "cache_miss_ratio")
    assert f"{misses} / PAPI_TOT_INS" in metric.name.replace("'", "")
    assert metric.values[0] == 100 / 4e6


def test_counters_that_never_ran_together_are_not_called_missing():
    trace = with_counters(stencil(), **{CYCLES: [5, -1], INSTRUCTIONS: [-1, 5]})
    with pytest.raises(InputError, match="ran together"):
        burst_metric(trace, "ipc")


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("open('ran', 'w')", "not allowed"),
        ("ipc.real", "not allowed"),
        ("ipc ^ 2", r"\*\*"),
        ("sqrt(ipc, ipc)", "not allowed"),
        ("ipc +", "cannot read"),
        ("", "cannot read"),
        ("9 ** 9 ** 9 ** 9", "no burst has a value"),
        ("-" * 5000 + "1", "at most 400"),
        ("PAPI_TOT_INSS", "did you mean 'PAPI_TOT_INS'"),
    ],
    ids=range(9),
)
def test_anything_but_arithmetic_is_refused(expression, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        burst_metric(stencil(1, 1), expression)
    assert not list(tmp_path.iterdir())


def test_every_burst_is_in_the_bin_that_its_value_names():
    trace = stencil(4, 300, imbalance=0.5, jitter=0.05)
    result = histogram(trace)
    for rank in range(4):
        durations = trace.bursts.duration[trace.bursts.location == rank] / 1e9
        assert result.count[rank].tolist() == np.histogram(durations, result.edges)[0].tolist()
    assert result.count.sum() == len(trace.bursts)
    assert result.time_s.sum() == pytest.approx(trace.bursts.duration.sum() / 1e9)


def test_a_freak_value_does_not_squeeze_the_others_together():
    trace = stencil(2, 500)
    instructions = trace.counters[INSTRUCTIONS].copy()
    instructions[1] *= 10_000
    result = histogram(with_counters(trace, **{INSTRUCTIONS: instructions}), "ipc")
    assert result.edges[[0, -2, -1]].tolist() == [UPDATE_IPC, SOLVE_IPC, 5000]
    assert result.count.sum() == len(trace.bursts)


def test_cells_are_coloured_by_a_third_metric():
    frame = histogram(stencil(2), colour_by="ipc", bins=4).to_pandas()
    assert frame["colour"].tolist() == pytest.approx([UPDATE_IPC, SOLVE_IPC] * 2)


def test_a_cell_leads_back_to_its_bursts():
    result = histogram(stencil(4, 10, imbalance=0.6), colour_by="ipc")
    longest = result.cell(39).to_pandas()
    assert (len(longest), set(longest["rank"])) == (10, {3})
    assert set(longest["site"]) == {"stencil.py:12"}
    assert set(longest["IPC"]) == {SOLVE_IPC}
    assert len(result.select(1.1e-3, np.inf, ranks=[0, 1])) == 10


def test_what_is_left_out_is_said():
    trace = with_counters(stencil(2), **{CYCLES: [2_000_000, -1]})
    assert histogram(trace, "ipc").warnings == (
        "20 bursts have no IPC and are left out; they take 16.7 % of the useful time",
    )
    narrow = histogram(trace, value_range=(0, 5e-4))
    assert narrow.count.sum() == 20
    assert "outside the range" in narrow.warnings[0]


@pytest.mark.parametrize("bins", [1, 2, 40])
def test_equal_bursts_without_counters(bins):
    assert histogram(serial(5), bins=bins).count.max() == 5
    with pytest.raises(InputError, match="has no counters"):
        histogram(serial(), "ipc")
