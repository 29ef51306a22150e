"""The table of machines, and the parameters of a sweep."""

from pathlib import Path

import pytest

from dimsim.compute.forest.fitting import _checked_hardware
from dimsim.compute.forest.sources import read_hardware, read_runs
from dimsim.errors import InputError

COUNTERS = Path(__file__).parents[3] / "experiments/gpu/data/port/counters"


def table(folder, text):
    (folder / "machines.csv").write_text(text)
    return read_hardware(folder / "machines.csv")


@pytest.mark.parametrize("title", ["gpu", "card"])
def test_names_may_stand_in_any_column(title, tmp_path):
    found = table(tmp_path, f"cores,{title},vendor\n128,A,x\n256,B,y\n")
    assert found == {"A": {"cores": 128}, "B": {"cores": 256}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gpu,bandwidth\nA,900 GB/s\nB,2 TB/s\n", ":2: '900 GB/s' in column 'bandwidth'"),
        ("cores,bandwidth\n1,2\n3,4\n", "no column names the machines"),
        ("gpu,cores\nA,1\n,2\n", ":3: this row names no machine"),
    ],
)
def test_nothing_is_dropped_in_silence(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        table(tmp_path, text)


def test_a_column_with_a_gap_is_left_out_with_a_warning(tmp_path):
    (tmp_path / "times.csv").write_text("gpu,size,time\nA,1,3\nB,1,2\nC,1,1\n")
    hardware, warnings = table(tmp_path, "gpu,cores,cache\nA,1,4\nB,2,\nC,3,8\n"), []
    kept = _checked_hardware(read_runs([tmp_path / "times.csv"]), hardware, warnings)
    assert kept["C"] == {"cores": 3}
    assert warnings == ["cache is left out: B has no positive value for it"]


def test_a_real_ncu_sweep_is_fitted_on_what_was_varied():
    runs = read_runs([COUNTERS], part="relax")
    assert {name: values[-1] for name, values in runs.parameters.items()} == {"rows": 32768}
