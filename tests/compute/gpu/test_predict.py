import csv
import re
from dataclasses import replace

import numpy as np
import pytest

from dimsim.compute.gpu.estimates import complete_gpu
from dimsim.compute.gpu.gpus import find_gpu
from dimsim.compute.gpu.launches import DURATION
from dimsim.compute.gpu.metrics import BASIC_METRICS
from dimsim.compute.gpu.model import copy_time, kernel_time, roofline_time
from dimsim.compute.gpu.predict import predict_kernels
from dimsim.compute.gpu.profiles import read_profile
from dimsim.compute.gpu.work import Work
from dimsim.errors import InputError
from dimsim.files.csv_tables import read_table
from tests.compute.gpu.samples import GPUS_CSV, KERNEL, MEASURED, ROUND, TRIAD, raw_page, written
from tests.shared import DATA, needs_shared

H100 = find_gpu("H100")
REFERENCE = DATA / "gpu"


@pytest.fixture(scope="module")
def measured():
    return read_profile(MEASURED / "counters.csv")


@pytest.fixture
def files(tmp_path):
    return written(tmp_path, "p.csv", raw_page()), "--gpus", written(tmp_path, "g.csv", GPUS_CSV)


def keeping(profile, is_kept):
    launches = (
        replace(one, metrics={name: v for name, v in one.metrics.items() if is_kept(name)})
        for one in profile.launches
    )
    return replace(profile, launches=tuple(launches))


def times(profile, gpus=(H100,), **options):
    return np.array([one.time_s for one in predict_kernels(profile, gpus, **options).predictions])


def test_classic_by_hand(cli, files):
    result = cli("gpu", "predict", *files, "--model", "classic", "--json").json
    first, second = result["predictions"]
    assert (first["id"], first["kernel"], first["gpu"]) == (3, KERNEL, "Round")
    assert (first["time_s"], first["bound"]) == (pytest.approx(1.2e9 / 1e11), "Memory")
    assert first["limits_s"]["Compute"] == pytest.approx(5e7 / 5e11 + 1.5e8 / 2.5e11 + 8e8 / 1e12)
    assert result["total_s"] == {"Round": first["time_s"], "Twice the memory": second["time_s"]}


def test_measured_on_scales_the_measured_time(cli, files):
    arguments = "gpu", "predict", *files, "--measured-on", "round", "--json"
    classic = cli(*arguments, "--model", "classic").json["total_s"]
    assert list(classic.values()) == pytest.approx([0.012345678, 0.012345678 / 2])
    default = cli(*arguments).json["total_s"]
    assert default["Round"] == pytest.approx(0.012345678 + 1e-6)
    assert default["Twice the memory"] == pytest.approx(0.012345678 / 2, rel=0.1)


def test_measured_on_another_gpu_than_the_files_is_pointed_out(cli, files):
    warnings = cli("gpu", "predict", *files, "--measured-on", "H100", "--json").json["warnings"]
    assert any("profiled on Round, not NVIDIA H100" in warning for warning in warnings)


def test_measured_on_needs_a_duration(tmp_path):
    path = written(tmp_path, "p.csv", raw_page({m: v for m, v in TRIAD.items() if m != DURATION}))
    with pytest.raises(InputError, match="needs a measured duration"):
        predict_kernels(path, measured_on="H100")


def test_table_and_csv(cli, files, tmp_path):
    output = tmp_path / "out.csv"
    shown = cli("gpu", "predict", *files, "--gpu", "round", "--model=classic", "--csv", output).out
    assert re.search(r"triad +1 +12 ms +Memory\s+Total +12 ms", shown)
    assert read_table(output).numbers("time_s") == [pytest.approx(0.012)]


def test_a_launch_without_counts_is_left_out_aloud(measured):
    blank = replace(measured.launches[1], metrics={DURATION: 1e-3})
    result = predict_kernels(replace(measured, launches=(measured.launches[0], blank)), [H100])
    assert [one.id for one in result.predictions] == [0]
    assert "left out, also from the totals" in result.warnings[0]


def test_the_default_model_reads_nothing_that_contains_time(measured):
    timed = re.compile(r"time|per_second|cycles_|per_cycle|pct_of_peak|stalled")
    blind = keeping(measured, lambda name: not timed.search(name))
    assert len(blind.launches[0].metrics) < len(measured.launches[0].metrics) - 20
    assert times(blind).tolist() == times(measured).tolist()


@pytest.mark.parametrize("basic_only", [True, False])
def test_error_on_our_kernels(measured, basic_only):
    profile = keeping(measured, lambda name: name in BASIC_METRICS or not basic_only)
    actual = np.array(read_table(MEASURED / "timings.csv").numbers("cold_ms")) / 1e3
    errors = abs(times(profile) / actual - 1)
    assert errors.mean() < 0.10
    assert np.median(errors) < 0.07
    assert errors.max() < 0.7


@pytest.mark.parametrize(
    ("kernel", "bound"),
    {
        "saxpy": "Memory",
        "fill": "Launch",
        "histogram_256": "Atomics",
        "fast_functions": "Special",
        "hash_shift": "Integer",
        "half_polynomial": "Compute",
        "tensor_chain": "Tensor",
        "scan": "L1",
        "transpose_direct": "L2",
        "matrix_vector": "Latency",
    }.items(),
)
def test_bounds_name_the_planted_cause(measured, kernel, bound):
    launch = next(one for one in measured.launches if one.kernel == kernel)
    profile = keeping(replace(measured, launches=(launch,)), BASIC_METRICS.__contains__)
    assert predict_kernels(profile, [H100]).predictions[0].bound == bound


def test_one_more_block_than_sms_doubles_the_time():
    def seconds(blocks):
        work = Work(instructions=1e8 * blocks, blocks=blocks, warps_per_block=32)
        return kernel_time(work, H100).time_s

    assert seconds(132) == pytest.approx(seconds(1))
    assert seconds(133) == pytest.approx(2 * seconds(132), rel=0.1)


def test_a_kernel_known_by_operations_and_bytes():
    streaming = roofline_time(ROUND, operations=1e8, dram_bytes=1e9)
    assert (streaming.time_s, streaming.bound) == (pytest.approx(0.01, rel=0.001), "Memory")
    for precision, peak in (("fp64", 1e12), ("fp32", 2e12)):
        dense = roofline_time(ROUND, operations=1e12, dram_bytes=1e6, precision=precision)
        assert dense.time_s == pytest.approx(1e12 / peak, rel=0.001)
    assert roofline_time(H100, operations=0, dram_bytes=0).time_s == H100.launch_s


def test_copies():
    gpu = replace(ROUND, copy_latency_s=1e-5, to_host_bandwidth=1e10)
    assert copy_time(gpu, 1e6, to_device=False) == pytest.approx(1.1e-4)
    assert copy_time(H100, 1e9, to_device=True, pinned=False) > copy_time(H100, 1e9, to_device=True)


def test_missing_columns_are_filled_by_name_or_estimated_aloud():
    known = complete_gpu(replace(ROUND, name=H100.name))
    assert (known.launch_s, known.fp32_flops, known.warnings) == (H100.launch_s, 2e12, ())
    unknown = complete_gpu(ROUND)
    assert unknown.special_ops == pytest.approx(ROUND.shared_ops / 2, rel=0.01)
    assert "estimated from" in unknown.warnings[0]


@needs_shared
def test_the_published_example():
    folder = REFERENCE / "worked-example"
    result = predict_kernels(folder / "matrixmul.json", folder / "gpus.csv", model="classic")
    (one,) = result.predictions
    assert (one.time_s, one.bound) == (pytest.approx(5.213965246e-3), "Compute")


@needs_shared
def test_reference_kernels():
    def rows(name):
        with (REFERENCE / name).open() as file:
            return {(r["kernel"], r["size"], r["stride"]): r for r in csv.DictReader(file)}

    h100, baselines = rows("h100/timings.csv"), rows("baseline_predictions.csv")
    profiles = {path.stem: read_profile(path) for path in (REFERENCE / "h100/ncu").glob("*.csv")}
    by_id = {(name, str(one.id)): one for name, p in profiles.items() for one in p.launches}
    launches = tuple(by_id[key[0], h100[key]["ncu_id"]] for key in baselines)
    profile, gpus = replace(profiles["triad"], launches=launches), REFERENCE / "gpus.csv"

    def errors(column, **options):
        expected = [float(row[column]) / 1e3 for row in baselines.values()]
        return abs(times(profile, gpus, only=[column[:4]], **options) / expected - 1)

    assert errors("h100_plain_ms", model="classic").max() < 1e-5
    assert errors("h100_measured_ms").mean() < 0.18
    assert np.median(errors("h100_measured_ms")) < 0.10
    assert errors("h200_measured_ms", measured_on="H100").mean() < 0.025
