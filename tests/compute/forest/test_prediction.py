import json
import subprocess
import sys

import numpy as np
import pytest

from dimsim.compute.forest.counter_models import model_counter
from dimsim.compute.forest.fitting import fit_forest
from dimsim.compute.forest.mars import fit_mars
from dimsim.compute.forest.model import load_model
from dimsim.compute.forest.points import parse_values
from dimsim.compute.forest.runs import Runs
from dimsim.compute.forest.trees import GrownForest
from dimsim.errors import InputError

SIZES = np.geomspace(100, 10_000, 20).round()


def noisy(times, spread=0.005):
    return times * np.exp(np.random.default_rng(1).normal(0, spread, len(times)))


def cubic(n):
    return 5e-6 + 2e-13 * n**3


@pytest.fixture(scope="module")
def fit():
    random = np.random.default_rng(2)
    counters = {"flops": 2 * SIZES**3, "noise": random.random(20), "cycles": 3e9 * cubic(SIZES)}
    return fit_forest(Runs({"size": SIZES}, noisy(cubic(SIZES)), counters))


@pytest.mark.parametrize(
    "law",
    [
        lambda n: 1e-4 + 1e-8 * n * np.log2(n),
        lambda n: 1e-5 + 1e-9 * n**1.5,
        lambda n: 1e-9 * n**2 * np.where(n > 700, 3, 1),  # leaves the cache
        lambda n: 0.01 + 300 / n,  # strong scaling
    ],
)
def test_laws_are_continued_beyond_the_runs(law):
    model = fit_forest(Runs({"n": SIZES}, noisy(law(SIZES)))).model
    for size, zone, tolerance in ((3000, "inside", 0.02), (20_000, "above", 0.05)):
        found = model.predict({"n": size})
        assert found.zone == zone
        assert found.time_s == pytest.approx(law(np.float64(size)), rel=tolerance)
        assert found.low_s < law(np.float64(size)) < found.high_s


def test_the_forest_competes_but_loses_beyond_the_range(fit):
    above = fit.model.machines[""].choices["above"]
    assert above.errors["forest"] > 0.5 > 0.02 > above.error == min(above.errors.values())
    near, far = (fit.model.predict({"size": size}) for size in (12_000, 200_000))
    assert far.high_s / far.low_s > near.high_s / near.low_s
    assert not near.warnings and "10 times beyond" in far.warnings[0]


def test_explanation(fit):
    explanation = fit.explanation
    assert set(explanation.importance) == {"flops", "size", "noise"}  # cycles are the time itself
    assert list(explanation.importance)[-1] == "noise"
    assert [set(group) for group in explanation.groups] == [{"flops", "size"}]
    assert explanation.partial_dependence[0].direction == "rises"
    assert explanation.components[0].loadings["flops"] > 0.95
    assert fit.counter_models["flops"].curve.formula(["size"]) == "2 size^3"


def test_importance_is_by_shuffling_out_of_bag():
    x = np.random.default_rng(0).random((150, 3))
    importance = GrownForest(x, np.exp(3 * x[:, 1] + x[:, 2]), 40).importance()
    assert importance[1] > 4 * importance[2] > 4 * abs(importance[0])


def test_mars_finds_a_knee_and_counters_may_be_zero():
    x = np.geomspace(1, 2**20, 21)[:, None]
    knee = np.maximum(x[:, 0], 1024)
    assert fit_mars(x, knee)(np.array([[3.0], [2.0**22]])) == pytest.approx([1024, 2**22], rel=1e-3)
    assert model_counter(x, knee).kind == "MARS"
    assert model_counter(x, x[:, 0] - 1).kind == "linear"


def test_two_parameters_one_of_which_reaches_zero():
    n, depth = (grid.ravel() for grid in np.meshgrid([10.0, 20, 40, 80, 160], [0.0, 1, 2, 4]))
    model = fit_forest(Runs({"n": n, "depth": depth}, 1 + n**2 * (depth + 1) / 100)).model
    assert model.predict({"N": 300, "depth": 3}).time_s == pytest.approx(3601, rel=0.01)
    with pytest.raises(InputError, match="give a value for depth"):
        model.predict({"n": 1})


def test_another_machine(tmp_path):
    hardware = {
        name: {"bandwidth": bandwidth, "cores": cores}
        for name, bandwidth, cores in zip("abcde", (1, 2, 3, 5, 4), (8, 4, 16, 2, 9), strict=True)
    }
    size, bandwidth = np.tile(SIZES[::5], 4), np.repeat([1, 2, 3, 5], 4)
    fit = fit_forest(
        Runs({"size": size}, size / bandwidth, {}, tuple("aaaabbbbccccdddd")), hardware
    )
    assert max(fit.left_out_errors.values()) < 0.01
    fit.model.save(tmp_path / "model.json")
    model = load_model(tmp_path / "model.json")
    assert model.predict({"size": 600, "machine": "b"}).time_s == pytest.approx(300)
    assert model.predict({"size": 600, "machine": "e"}).time_s == pytest.approx(150)
    faster = model.predict({"size": 600, "machine": "b", "bandwidth": 10})
    assert (faster.time_s, faster.zone) == (pytest.approx(60), "new machine")
    assert "bandwidth is beyond" in faster.warnings[0]
    with pytest.raises(InputError, match="no runs are from 'z'"):
        model.predict({"size": 600, "machine": "z"})


def test_too_few_runs_give_a_reason():
    assert "3 or more" in fit_forest(Runs({"n": SIZES[:2]}, SIZES[:2])).why_no_model
    three = fit_forest(Runs({"n": SIZES[:3]}, SIZES[:3]))
    assert three.model.predict({"n": 500}).time_s == pytest.approx(500)
    assert "rough" in three.warnings[0]


def test_a_saved_model_predicts_the_same_without_heavy_imports(fit, tmp_path):
    fit.model.save(tmp_path / "model.json")
    program = (
        "import sys; from dimsim.compute.forest.model import load_model\n"
        "print(load_model(sys.argv[1]).predict({'size': 15000}).time_s)\n"
        "assert not {'sklearn', 'scipy', 'pandas'} & set(sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path / "model.json"])
    assert float(output) == fit.model.predict({"size": 15000}).time_s


LOOP = {"kind": "forest", "roots": [0], "feature": [0, 0], "threshold": [0, 0], "value": [0, 0]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, inside: m.update(version=2), "newer dimsim"),
        (lambda m, inside: m.update(format="other"), "not a model"),
        (lambda m, inside: m["shifts"].update(extra=0), "damaged"),
        (lambda m, inside: inside.update(curve={"kind": "os.system"}), "damaged"),
        (lambda m, inside: inside.update(curve={**LOOP, "children": [[1, 1], [0, 0]]}), "a loop"),
    ],
)
def test_damaged_models(fit, tmp_path, change, message):
    path = tmp_path / "model.json"
    fit.model.save(path)
    content = json.loads(path.read_text())
    change(content, content["machines"][""]["choices"]["inside"])
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        load_model(path)


def test_version_1_still_loads(tmp_path):
    curve = {"kind": "terms", "coefficients": [1, 2], "powers": [[0], [2]], "logs": [[0], [0]]}
    choice = {"name": "polynomial", "curve": curve, "errors": {}, "width": 0.1, "growth": 0}
    machine = {"ranges": [[1, 4]], "choices": dict.fromkeys(("inside", "above", "below"), choice)}
    content = {"format": "dimsim-forest-model", "version": 1, "shifts": {"n": 0}, "hardware": {}}
    content |= {"machines": {"": machine}, "machine_key": "machine", "across_machines": None}
    (tmp_path / "model.json").write_text(json.dumps(content))
    assert load_model(tmp_path / "model.json").predict({"n": 3}).time_s == 19


def test_values():
    assert parse_values(["n=1..8:4,1e3", "gpu=A 1"]) == {"n": [1, 2, 4, 8, 1000], "gpu": ["A 1"]}
    for text in ("n", "n=1,000", "n=8..1:3", "n=1..8", "n=1..2:999999999"):
        with pytest.raises(InputError):
            parse_values([text])
