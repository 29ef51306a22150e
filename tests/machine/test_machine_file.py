import json
import random

import pytest

from dimsim.errors import InputError
from dimsim.machine import Machine
from dimsim.machine.loading import presets
from dimsim.machine.whatifs import RegionChange
from tests.machine.cfg_files import TWO_MACHINES, write_cfg

TEXT = """\
name: mine
placement:
  ranks_per_node: 4
network:
  latency: 1.5us
  bandwidth: 100Gbit/s
  topology: star
  pieces:
    - from_size: 1KiB
      latency: 2us
regions:
  cluster:1: {balance: true}
"""


def load(folder, content):
    path = folder / "máquina 1.yml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Machine.load(path)


def test_a_file_in_base_units(tmp_path):
    machine = load(tmp_path, TEXT)
    assert (machine.model, machine.placement.ranks_per_node) == ("loggp", 4)
    assert (machine.network.latency, machine.network.bandwidth) == (1.5e-6, 12.5e9)
    assert (machine.network.topology.kind, machine.network.pieces[0].from_size) == ("star", 1024)
    assert machine.regions == {"cluster:1": RegionChange(balance=True)}
    assert machine.warnings == ()
    assert Machine.from_dict(json.loads(json.dumps(machine.to_dict()))) == machine
    assert load(tmp_path, "name:\ncpu: {ratio: 2}").name == "máquina 1"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("us", " µs").replace("cl µs", "clus").encode("cp1252"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("  ", "\t"),
        TEXT.replace(": ", ":\t").replace("\n", "\t# note\n"),
        TEXT.replace(" ", "\u00a0"),
        TEXT.replace("1.5us", "1,5 US").replace("star", "Star").replace("true", "Yes"),
        f"---\nversion: 1\nintranode:\ncpu:\n{TEXT}---\n",
    ],
    ids=range(9),
)
def test_files_as_people_save_them(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, TEXT)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("1.5us", "1e-6", 5, "network.latency: 1e-6 needs a unit"),
        ("1.5us", "", 5, "no value"),
        ("bandwidth", "bandwith", 6, "did you mean 'bandwidth'"),
        ("bandwidth: 100Gbit/s", "latency: 1us", 6, "already on line 5"),
        ("star", "fat_tee", 7, "did you mean 'fat_tree'"),
        ("- from_size: 1KiB", "- bandwidth: 1GB/s", 9, "'from_size' is missing"),
        ("latency: 2us", "latency: 2us\n    - from_size: 1B", 11, "must be larger"),
        ("balance: true", "ratio: 1,5", 12, "write decimals with a point"),
        ("balance: true", "ratio:2", 12, "a colon and a space"),
        ("  topology", "   topology", 7, "check the indentation"),
        ("  topology", "\ttopology", 7, "mixes tabs and spaces"),
        ("name: mine", "version: 2\nnew_key: 1", 1, "upgrade dimsim"),
        ("name: mine", "cpu.ratio: 2", 1, "nest the keys"),
        ("name: mine", "sites: [{}, {}]", 1, "several sites need `nodes`"),
    ],
)
def test_errors_name_line_and_cause(tmp_path, old, new, line, cause):
    with pytest.raises(InputError, match=cause) as caught:
        load(tmp_path, TEXT.replace(old, new))
    assert caught.value.line == line
    assert caught.value.path.endswith("máquina 1.yml")


@pytest.mark.parametrize(
    ("content", "cause"),
    [("# nothing\n", "empty"), ("#Paraver (1/1/2020)\n", "this is a trace"), ("- a", "a list")],
)
def test_files_that_are_no_machine(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, content)


def test_keys_of_the_other_model_give_a_warning(tmp_path):
    (warning,) = load(tmp_path, TEXT + "model: dimemas").warnings
    assert "network.pieces, network.topology (only for model: loggp" in warning


def test_names_stay_text(tmp_path):
    names = ["no", "null", "~", "", "1.10", "<<", "a: b #c", "a\tb", "é\x1b\u00a0", " a:\u00a0'b\n"]
    for name in names:
        machine = Machine(name=name, regions={name: RegionChange(ratio=2)})
        assert load(tmp_path, machine.to_yaml()) == machine


def test_wan_formulas_keep_their_own_default():
    machine = Machine.from_dict({"wan": {"collectives": {"operations": {"MPI_Bcast": {}}}}})
    assert (machine.wan.collectives.model, *machine.wan.collectives.operations) == ("cte", "bcast")
    changed = machine.with_settings(["wan.collectives.model=log"])
    assert Machine.from_dict(changed.to_dict()) == changed


def test_a_damaged_file_is_refused_or_still_sound(tmp_path):
    rng = random.Random(1)
    refused = 0
    for _ in range(300):
        at = rng.randrange(len(TEXT))
        damage = rng.choice("{}[]\"',:-9e*&!%|?\t\n\0")
        try:
            machine = load(tmp_path, TEXT[:at] + damage + TEXT[at + rng.randrange(5) :])
        except InputError:
            refused += 1
        else:
            assert Machine.from_dict(machine.to_dict()) == machine
    assert 0 < refused < 300


@pytest.mark.parametrize("name", [preset.name for preset in presets()])
def test_presets_load_under_their_own_name(name):
    machine = Machine.load(name)
    assert (machine.name, machine.warnings) == (name, ())
    assert Machine.load(machine) is machine


def test_a_folder_does_not_hide_a_preset_but_a_file_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ideal").mkdir()
    (tmp_path / "nominal").write_text("name: local")
    assert (Machine.load("ideal").model, Machine.load("nominal").name) == ("dimemas", "local")
    with pytest.raises(InputError, match="did you mean 'infiniband-hdr'"):
        Machine.load("infiniband_hdr")


def test_the_command_lists_and_converts(cli, tmp_path):
    listed = [preset["name"] for preset in cli("machines", "--json").json["presets"]]
    assert {"ideal", "nominal", "slingshot", "cloud-efa"} <= set(listed)
    cfg = write_cfg(tmp_path, TWO_MACHINES)
    assert load(tmp_path, cli("machines", cfg).out) == Machine.load(cfg)
    assert cli("machines", cfg, "--set", "cpu.ratio=2", "-o", tmp_path / "a.yaml").code == 0
    assert Machine.load(tmp_path / "a.yaml").cpu.ratio == 2
    assert cli("machines", "--set", "cpu.ratio=2").code == 2
