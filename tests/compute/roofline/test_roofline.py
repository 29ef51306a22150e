import json

import numpy as np
import pytest

from dimsim.compute.roofline import _loops, cpu
from dimsim.compute.roofline.ceilings import Ceilings, load_ceilings, save_ceilings
from dimsim.compute.roofline.chart import roofline
from dimsim.compute.roofline.topology import cache_shares
from dimsim.errors import InputError
from dimsim.formats.saving import save
from dimsim.report.roofline import plot_roofline
from dimsim.trace import Trace
from dimsim.trace.tables import Bursts, Regions
from tests.compute.gpu.samples import GPUS_CSV, MEASURED, raw_page, written

TWO_CORES = Ceilings("CPU", {"FP64 FMA": 1e11, "FP32 FMA": 2e11}, {"L1": 4e11, "DRAM": 1e10}, 2)
SECOND = 10**9


@pytest.fixture
def saved(tmp_path):
    save_ceilings(TWO_CORES, tmp_path / "ceilings.json")
    return "--ceilings", tmp_path / "ceilings.json"


def two_ranks(**counters):
    """Each computes for 4 s, of which the middle two are in `solve`."""
    return Trace(
        ranks=2,
        runtime_ns=4 * SECOND,
        bursts=Bursts(location=[0, 1], begin=[0, 0], end=[4 * SECOND] * 2),
        regions=Regions(location=[0, 1], begin=[SECOND] * 2, end=[3 * SECOND] * 2, name=[0, 0]),
        region_names=("solve",),
        counters=counters,
    )


def test_every_instruction_set_counts_its_own_width():
    widths = {"AVX-512": 8, "AVX": 4}
    padded = np.ones(8192 + 64, np.uint8)
    data = padded[-padded.ctypes.data % 64 :][:8192]
    for index, (name, has_fma) in enumerate(_loops.instruction_sets()):
        plain = _loops.arithmetic(index, False, False, 10)
        assert plain == widths.get(name, 2) * _loops.scalar_arithmetic(10)
        assert _loops.arithmetic(index, has_fma, True, 10) == plain * 2 * (1 + has_fma)
        assert (
            _loops.sweep(index, data, True, 3) == 2 * _loops.sweep(index, data, False, 3) == 49152
        )
    assert np.all(data == 1)


def test_measuring_this_cpu(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(cpu, "_TRIAL_S", 0.001)
    result = cli("roofline", "--threads", 1, "-o", tmp_path / "c.json", "--json").json
    assert {"FP64 vector", "FP32 vector", "FP64 scalar"} <= result["compute_flops"].keys()
    assert list(result["bandwidth"]) == list(cpu.working_sets(cache_shares([0]), 1))
    assert load_ceilings(tmp_path / "c.json").bandwidth == result["bandwidth"]


def test_working_sets_follow_the_caches_and_their_sharing(tmp_path):
    caches = [(1, "Data", "32K"), (1, "Instruction", "8K"), (2, "Unified", "1024K")]
    for core in range(4):
        for index, (level, kind, size) in enumerate([*caches, (3, "Unified", "32M")]):
            folder = tmp_path / f"cpu{core}/cache/index{index}"
            folder.mkdir(parents=True)
            sharers = "0-3" if level == 3 else core
            facts = {"level": level, "type": kind, "size": size, "shared_cpu_list": sharers}
            for name, value in facts.items():
                written(folder, name, f"{value}\n")
    shares = cache_shares(range(4), tmp_path)
    assert shares == {"L1": 2**15, "L2": 2**20, "L3": 2**23}
    assert cpu.working_sets(shares, 4) == {"L1": 2**14, "L2": 2**17, "L3": 2**22, "DRAM": 2**26}
    assert cpu.working_sets({}, 1) == {"DRAM": 2**28}


def test_a_region_with_given_counts(cli, tmp_path, saved):
    save(two_ranks(), trace := tmp_path / "run.dimsim")
    (point,) = cli("roofline", trace, *saved, "--region", "solve=1e9,4GB", "--json").json["points"]
    assert (point["flops"], point["intensity"]) == (1e9, {"DRAM": 0.25})
    assert (point["bound"], point["share_of_ceiling"]) == ("DRAM", 0.4)
    assert "did you mean 'solve'" in cli("roofline", trace, *saved, "--region", "solv=1,1").err
    assert "should look like" in cli("roofline", trace, *saved, "--region", "solve=1").err
    assert "--region NAME=OPERATIONS,BYTES" in cli("roofline", trace, *saved).err


def test_regions_from_counters():
    trace = two_ranks(PAPI_DP_OPS=[10**11] * 2, PAPI_L3_TCM=[10**6] * 2)
    solve, whole = roofline(trace, ceilings=TWO_CORES).points
    assert (solve.name, solve.operations, whole.operations) == ("solve", 1e11, 2e11)
    assert (solve.bound, solve.share_of_ceiling) == ("FP64 FMA", 0.5)


def test_gpu_kernels_take_the_profiled_gpus_ceilings(cli, tmp_path):
    files = written(tmp_path, "p.csv", raw_page()), "--gpus", written(tmp_path, "g.csv", GPUS_CSV)
    result = cli("roofline", *files, "--json").json
    (point,) = result["points"]
    assert (result["device"], point["name"], point["bound"]) == ("Round", "triad", "DRAM")
    assert point["share_of_ceiling"] == pytest.approx(0.012 / 0.012345678)
    assert "97.2 %" in cli("roofline", *files).out


def test_real_kernels_stay_under_the_roof():
    result = roofline(MEASURED / "counters.csv")
    kinds = {point.name: point.precision for point in result.points}
    assert [kinds[name] for name in ("half_polynomial", "tensor_chain", "hash_shift", "fill")] == [
        "FP16",
        "Tensor FP16",
        "Integer",
        "Integer",
    ]
    assert max(point.share_of_ceiling for point in result.points) < 1.05


def test_a_table_of_points_and_its_chart(cli, tmp_path, saved):
    rows = "Name;Operations;Bytes;Time_s\n$cached$;1e9;1e9;0,01\n_registers;1e9;0;1\n"
    table = written(tmp_path, "points.csv", rows)
    outcome = cli("roofline", table, *saved, "--plot", tmp_path / "chart.svg")
    assert "a cache serves some bytes: $cached$" in outcome.err
    assert "_registers" in (tmp_path / "chart.svg").read_text()
    axes = plot_roofline(roofline(table, ceilings=TWO_CORES)).axes[0]
    assert [[1, 100]] in [line.get_xydata().tolist() for line in axes.lines]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 9}, "newer"),
        ({"bandwidth": {}}, "DRAM"),
        ({"compute_flops": 1}, "not a"),
    ],
)
def test_bad_ceilings(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load_ceilings(written(tmp_path, "c.json", json.dumps(TWO_CORES.to_dict() | changes)))


def test_a_trace_never_goes_under_a_gpus_roof():
    with pytest.raises(InputError, match="did not run on NVIDIA H100"):
        roofline(two_ranks(), gpu="H100", regions={"solve": (1, 1)})
