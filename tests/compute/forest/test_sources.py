import json
import shutil
import sys

import numpy as np
import pytest

from dimsim.compute.forest.bottlenecks import find_bottlenecks
from dimsim.compute.forest.sources import read_runs
from dimsim.errors import InputError
from dimsim.formats.saving import save
from tests.formats.full_trace import full_trace
from tests.shared import DATA, needs_shared

PERF_CSV = """# started on Monday

2000.00,msec,task-clock:u,2000000000,100.00,4.000,CPUs utilized
600,,cpu_core/instructions/u,2000000000,100.00,,
400,,cpu_atom/instructions/u,2000000000,100.00,,
7,,cpu/event=0x3c,umask=0/,2000000000,100.00,,
<not supported>,,cycles,0,100.00,,
"""
PERF_TEXT = """program output 12 cycles
 Performance counter stats for './a' (3 runs):

          2.000,00 msec task-clock     #    4,000 CPUs utilized   ( +-  1,00% )
             1.000      instructions:u #    1,00  insn per cycle
   <not supported>      cycles

            0,5000 +- 0,0100 seconds time elapsed  ( +-  2,00% )
"""
LIKWID = """STRUCT,Info,3,,
CPU name:,Some CPU,,,
TABLE,Region solve,Group 1 Raw,MEM_DP,2,,
Region Info,HWThread 0,HWThread 1,,
RDTSC Runtime [s],0.4,0.5,,
call count,1,1,,
Event,Counter,HWThread 0,HWThread 1,
INSTR_RETIRED_ANY,FIXC0,300,100,
CAS_COUNT_RD,MBOX0C0,10,-,
TABLE,Region solve,Group 1 Raw STAT,MEM_DP,2,,
Event,Counter,Sum,Min,Max,Avg
INSTR_RETIRED_ANY STAT,FIXC0,400,100,300,200
TABLE,Region solve,Group 1 Metric,MEM_DP,3,,
Metric,HWThread 0,HWThread 1,,
Runtime (RDTSC) [s],0.4,0.5,,
CPI,1,2,,
Memory bandwidth [MBytes/s],900,100,,
TABLE,Region setup,Group 1 Metric,MEM_DP,1,,
Metric,HWThread 0,HWThread 1,,
Runtime (RDTSC) [s],0.1,0.1,,
"""
NCU = """==PROF== Connected to process 1 (a)
"ID","Kernel Name","Context","gpu__time_duration.sum","dram__bytes_read.sum",\
"launch__grid_size","launch__block_size"
"","","","us","byte","",""
"0","a(int)","1","10","100","1","32"
"1","b(int)","1","99","999","9","32"
"2","a(int)","1","30","300","3","32"
"""


@pytest.fixture
def write(tmp_path):
    def to(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return to


@pytest.mark.parametrize("text", [PERF_CSV, PERF_TEXT])
def test_perf(write, text):
    runs = read_runs([write("n8.txt", text), write("n16.txt", text)])
    assert runs.parameters["size"].tolist() == [8, 16]
    assert runs.time_s.tolist() == [0.5, 0.5]
    assert runs.counters["instructions"].tolist() == [1000, 1000]
    assert "cycles" not in runs.counters and "could not count cycles" in runs.warnings[0]


@needs_shared
@pytest.mark.parametrize(
    ("name", "time_s", "faults"),
    [("plain", 0.4678, 279), ("repeat3", 0.3694, 854), ("interval", 0.2933, 285)],
)
def test_real_perf(name, time_s, faults):
    runs = read_runs([DATA / f"gpu/perf-stat/{name}.csv"])
    assert (runs.time_s[0], runs.counters["page-faults"][0]) == (
        pytest.approx(time_s, 1e-3),
        faults,
    )


def test_likwid(write):
    runs = read_runs([write("a.csv", LIKWID)], part="solve")
    names = ("INSTR_RETIRED_ANY", "CAS_COUNT_RD", "CPI", "Memory bandwidth [MBytes/s]")
    assert [runs.time_s[0], *(runs.counters[name][0] for name in names)] == [
        0.5,
        400,
        10,
        1.5,
        1000,
    ]
    assert find_bottlenecks(runs)[0].evidence == "the busiest core does 1.50 times the mean work"
    with pytest.raises(InputError, match="name one with --region"):
        read_runs([write("a.csv", LIKWID)])


def test_launches_are_runs_or_add_up(write):
    profile = write("ncu.csv", NCU)
    runs = read_runs([profile], part="a")
    assert runs.parameters["gpu_threads"].tolist() == [32, 96]
    joined = read_runs([write("t.csv", "size,launch,time_ms\n5,2,7\n6,0,8\n"), profile], part="a")
    assert joined.counters["dram__bytes_read.sum"].tolist() == [300, 100]
    assert joined.time_s.tolist() == [0.007, 0.008]
    whole = read_runs([write("t.csv", "size,file\n5,ncu.csv\n")])
    assert whole.counters["dram__bytes_read.sum"].tolist() == [1399]
    assert whole.time_s == pytest.approx([139e-6])
    with pytest.raises(InputError, match="several kernels; with --kernel, choose from a, b"):
        read_runs([profile])


def test_a_trace_and_its_region(tmp_path):
    save(full_trace().replace(counters={"PAPI_TOT_INS": [10, 500, 1, 2]}), tmp_path / "run")
    whole, region = (read_runs([tmp_path / "run"], part=part) for part in (None, "solve"))
    assert (whole.time_s[0], whole.counters["PAPI_TOT_INS"][0]) == (1e-6, 513)
    assert (region.time_s[0], region.counters["PAPI_TOT_INS"][0]) == (8e-7, 510)
    assert region.counters["messages"][0] == 1


def test_one_name_in_two_spellings(write):
    runs = read_runs([write("a.csv", "kernel,gpu,size,time\n\u00e9,A,1,1\ne\u0301,a,2,2\n")])
    assert runs.machines == ("A", "A")


def test_a_spreadsheets_table(write):
    text = "My runs\n\nKernel;SIZE;Time (ms);misses\na;1;0,5;n/a\nb;1;9;9\n\na;2;1,25;7\n"
    runs = read_runs([write("a.csv", text)], ["size"], where={"kernel": "A"})
    assert (runs.parameters["SIZE"].tolist(), runs.time_s.tolist()) == ([1, 2], [0.0005, 0.00125])
    assert np.isnan(runs.counters["misses"][0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size,a_ms,b_ms\n1,1,1\n", "a.csv:1: say which column is the time"),
        ("size,time\n1,1\n2,0\n", "a.csv:3: a run's time must be above 0"),
        ("size,time\n1,1\n2,1\n,1\n", "a.csv:4: this run has no size"),
        ("size,time\n1,1\n2,1\nbig,1\n", "a.csv:4: 'big' in column 'size' is not a number"),
        ("kernel,size,time\na,1,1\nb,1,1\n", "--where kernel=NAME, choose from a, b"),
    ],
)
def test_faults_in_a_table(write, text, message):
    with pytest.raises(InputError, match=message):
        read_runs([write("a.csv", text)])


def test_fit_then_predict(cli, write, tmp_path):
    rows = "".join(f"{n},{n * n},{3 * n},{n % 3}\n" for n in range(1, 11))
    table = write("a.csv", "size,time_us,$x$ [bold],_y\n" + rows)
    model, picture = tmp_path / "model.json", tmp_path / "fit.svg"
    shown = cli("forest", "fit", table, "-o", model, "--plot", picture)
    assert shown.code == 0 and "$x$ [bold]" in shown.out and "1e-06 size^2" in shown.out
    assert "Partial dependence" in picture.read_text()
    result = cli(
        "forest", "predict", model, "size=20,5", "--json", "--csv", tmp_path / "p.csv"
    ).json
    assert [one["time_s"] for one in result["predictions"]] == pytest.approx([400e-6, 25e-6])
    assert (tmp_path / "p.csv").read_text().startswith("size,time_s,low_s,high_s,zone,model\n20,")
    wrong = cli("forest", "predict", model, "sise=20")
    assert wrong.code == 2 and "did you mean 'size'" in wrong.err


def test_sweep_keeps_the_runs_that_worked(cli, tmp_path):
    arguments = ["forest", "sweep", "-o", tmp_path / "runs", "--vary", "n=1,2,3", "--json", "--"]
    program = [sys.executable, "-S", "-c", "import sys; sys.exit({n} == 2)"]
    result = json.loads(cli(*arguments, *program).out)
    assert result["runs"] == 2 and "n=2 ended with status 1" in result["warnings"][0]
    assert read_runs([tmp_path / "runs"]).parameters["n"].tolist() == [1, 3]
    assert "earlier sweep" in cli(*arguments, *program).err
    assert "do not use {n}" in cli(*arguments, "true").err


@pytest.mark.skipif(not shutil.which("perf"), reason="needs perf")
def test_sweep_under_perf(cli, tmp_path):
    options = ["--vary", "size=0.01,0.05", "--profiler", "perf", "--events", "page-faults:u"]
    if cli("forest", "sweep", "-o", tmp_path, *options, "--", "sleep", "{size}").code:
        pytest.skip("perf may not count here")
    runs = read_runs([tmp_path])
    assert runs.parameters["size"].tolist() == [0.01, 0.05]
    assert (runs.time_s > 0).all()  # on a busy machine perf starts its clock after the program
    assert (runs.counters["page-faults"] > 0).all()
