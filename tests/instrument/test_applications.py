"""Debian's builds of real applications, unmodified."""

import shutil
from pathlib import Path

import pytest

from tests.instrument.support import assert_whole, need, recorded

LAMMPS_EXAMPLES = Path("/usr/share/lammps/examples")
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")


def assert_replays(run, cli):
    assert_whole(run)
    predicted = cli("simulate", run.source, "-m", "ideal", "--json").json
    assert 0 < predicted["runtime_s"] <= predicted["measured_runtime_s"]


@pytest.mark.parametrize(("example", "steps"), [("melt", "250"), ("peptide", "300")])
def test_lammps(tmp_path, cli, example, steps):
    if not (LAMMPS_EXAMPLES / example).is_dir():
        pytest.skip("needs lammps-examples")
    folder = shutil.copytree(LAMMPS_EXAMPLES / example, tmp_path / example)
    (folder / "short").write_text((folder / f"in.{example}").read_text().replace(steps, "20"))
    run = recorded(tmp_path / "run", need("lmp"), "-in", "short", cwd=folder)
    assert_replays(run, cli)
    assert len(run.messages) > 150
    assert any(site[0].function.startswith("LAMMPS_NS::CommBrick::") for site in run.sites)


def test_hpcc(tmp_path, cli):
    if not HPCC_INPUT.exists():
        pytest.skip("needs hpcc")
    lines = HPCC_INPUT.read_text().splitlines()
    lines[5], lines[10] = "200 Ns", "1 Ps"
    (tmp_path / "hpccinf.txt").write_text("\n".join(lines) + "\n")
    run = recorded(tmp_path / "run", need("hpcc"), cwd=tmp_path)
    assert "Success=1" in (tmp_path / "hpccoutf.txt").read_text()
    assert_replays(run, cli)
    assert len(run.messages) > 1000
