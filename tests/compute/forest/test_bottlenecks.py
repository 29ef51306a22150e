import numpy as np
import pytest

from dimsim.compute.forest.bottlenecks import find_bottlenecks
from dimsim.compute.forest.runs import Runs
from dimsim.compute.forest.sources import read_runs
from tests.shared import DATA, needs_shared

DRAM = "dram__throughput.avg.pct_of_peak_sustained_elapsed"
USED = "smsp__sass_average_data_bytes_per_sector_mem_global_op_{}.pct".format
SECTORS = "l1tex__t_sectors_pipe_lsu_mem_global_op_{}.sum".format
STALLED = "smsp__warp_issue_stalled_{}_per_warp_active.pct".format
EXECUTED = "smsp__inst_executed.sum"


def patterns(counters, time_s=1.0, **parameters):
    def columns(values):
        return {name: np.atleast_1d(value).astype(float) for name, value in values.items()}

    runs = Runs(columns(parameters), np.atleast_1d(time_s), columns(counters))
    return [found.pattern for found in find_bottlenecks(runs)]


@pytest.mark.parametrize(
    ("counters", "expected"),
    [
        ({}, []),
        ({DRAM: 90, STALLED("long_scoreboard"): 94}, ["memory bandwidth"]),  # healthy streaming
        (
            {DRAM: 5, STALLED("long_scoreboard"): 94, "achieved_occupancy": 0.03},
            ["low occupancy", "latency"],
        ),
        ({USED("ld"): 12.5, SECTORS("ld"): 800, SECTORS("st"): 100}, ["scattered access"]),
        ({USED("st"): 12.5, SECTORS("ld"): 800, SECTORS("st"): 1}, []),  # it hardly stores
        ({"shared_load_transactions_per_request": 8}, ["bank conflicts"]),
        ({"smsp__thread_inst_executed_per_inst_executed.ratio": 9}, ["divergence"]),
        ({STALLED("barrier"): 30}, ["barriers"]),
        ({EXECUTED: 100, "smsp__inst_executed_op_local_ld.sum": 10}, ["register spills"]),
        ({EXECUTED: 100, "smsp__inst_issued.sum": 200}, ["serialisation"]),
        ({f"lts__t_sectors_op_{op}.sum": 5 for op in ("red", "read", "write")}, ["atomics"]),
        ({"double_precision_fu_utilization": 10}, ["instruction throughput (fp64)"]),
        ({"instructions": 1e9, "cycles": 3e8}, ["instruction throughput"]),
        ({"instructions": 1e9, "cycles": 1e9, "branch-misses": 4e7}, ["branch misprediction"]),
        ({"PAPI_TOT_INS": 1e9, "PAPI_TOT_CYC": 3e9, "PAPI_L3_TCM": 4e7}, ["memory bound"]),
        ({"CPI": 4, "L1-dcache-loads": 10, "L1-dcache-load-misses": 9}, ["strided access"]),
        ({"INSTR_RETIRED_ANY": 1e9, "DP [MFLOP/s]": 100}, ["poor instruction mix"]),
        ({"instructions": 1e9, "mem_load_l3_hit_retired.xsnp_hitm": 5e6}, ["false sharing"]),
        ({"share in MPI": 0.5, "largest over mean work": 2}, ["load imbalance"]),
        ({"share in MPI": 0.5, "largest over mean work": 1}, ["communication"]),
    ],
)
def test_one_run(counters, expected):
    assert patterns(counters) == expected


def test_patterns_that_show_only_across_core_counts():
    threads, stuck, scaling = [1, 2, 4, 8], [8.0, 4, 3, 2.9], [8.0, 4, 2, 1]
    traffic = {"Memory bandwidth [MBytes/s]": 1e5 / np.array(stuck)}
    assert patterns(traffic, stuck, threads=threads) == ["bandwidth saturation"]
    assert patterns({"instructions": [1, 1.2, 2, 4]}, stuck, threads=threads) == ["synchronisation"]
    assert patterns({"instructions": [1, 1.2, 2, 4]}, scaling, threads=threads) == []


@needs_shared
@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ("matmul_naive", ["L1 throughput"]),
        ("matmul_tiled", ["shared-memory throughput"]),
        ("matmul_tensor", ["L1 throughput", "starved tensor cores"]),
        ("stencil_hotspot", ["memory bandwidth"]),
        ("reduce_conflict", ["bank conflicts", "idle lanes", "barriers"]),
        ("reduce_clean", ["memory bandwidth"]),
        ("copy_strided", ["scattered access", "memory bandwidth"]),
        ("triad", ["memory bandwidth"]),
        ("dp_poly", ["instruction throughput (fp64)"]),
        ("transpose_conflict", ["bank conflicts", "barriers"]),
        ("branch_divergent", ["divergence", "instruction throughput (issue)"]),
        ("copy_low_occupancy", ["low occupancy", "latency"]),
        ("empty_kernel", ["launch overhead"]),
    ],
)
def test_real_kernels(kernel, expected):
    runs = read_runs([DATA / f"gpu/h100/ncu/{kernel}.csv"])
    assert [found.pattern for found in find_bottlenecks(runs)] == expected
