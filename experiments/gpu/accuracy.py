"""The errors of the GPU time models, from saved measurements; no GPU is needed.

    python experiments/gpu/accuracy.py [--reference FOLDER] [--refit]

The reference set is a folder with gpus.csv, and with h100/ and h200/ that each hold timings.csv
and ncu/<kernel>.csv. --refit fits the model's constants again, and then without each kernel.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from dimsim.compute.gpu.estimates import complete_gpu, launching_as
from dimsim.compute.gpu.gpus import Gpu, find_gpu
from dimsim.compute.gpu.launches import Launch, Profile
from dimsim.compute.gpu.metrics import BASIC_METRICS
from dimsim.compute.gpu.model import FITTED, Constants, kernel_time
from dimsim.compute.gpu.predict import EVENT_OVERHEAD_S, predict_kernels
from dimsim.compute.gpu.profiles import read_profile
from dimsim.compute.gpu.work import work_of
from dimsim.files.csv_tables import read_table

HERE = Path(__file__).parent
HELD_OUT = set(re.findall(r"^KERNEL\((\w+)\)", (HERE / "held_out.cu").read_text(), re.MULTILINE))


@dataclass(frozen=True)
class Case:
    kernel: str
    launch: Launch  # profiled on the H100
    gpus: tuple[Gpu, ...]  # the H100, and the H200 if it was timed too
    times_s: tuple[float, ...]

    def with_basic_metrics(self) -> "Case":
        metrics = {m: value for m, value in self.launch.metrics.items() if m in BASIC_METRICS}
        return replace(self, launch=replace(self.launch, metrics=metrics))


def timings(path: Path) -> dict[tuple[str, int], float]:
    table = read_table(path)
    rows = zip(
        table.texts("kernel"), table.numbers("ncu_id"), table.numbers("cold_ms"), strict=True
    )
    return {(kernel, int(launch)): ms / 1e3 for kernel, launch, ms in rows}


def cases_in(folder: Path, gpus_csv: Path | None) -> Iterator[Case]:
    names = [name for name in ("h100", "h200") if (folder / name / "timings.csv").exists()]
    gpus = tuple(find_gpu(name, gpus_csv) for name in names)
    times = [timings(folder / name / "timings.csv") for name in names]
    for path in sorted([*folder.glob("h100/ncu/*.csv"), *folder.glob("h100/counters.csv")]):
        for launch in read_profile(path).launches:
            key = (path.stem if path.parent.name == "ncu" else launch.kernel, launch.id)
            if key in times[0]:
                yield Case(key[0], launch, gpus, tuple(on_gpu[key] for on_gpu in times))


def errors(cases: Sequence[Case], target: int = 0, **options: str) -> np.ndarray:
    """Through the public function, as a user would predict."""
    profile = Profile(HERE, "ncu", tuple(case.launch for case in cases))
    gpus = cases[0].gpus
    result = predict_kernels(profile, gpus, only=[gpus[target].name], **options)
    pairs = zip(result.predictions, cases, strict=True)
    return np.array([abs(one.time_s / case.times_s[target] - 1) for one, case in pairs])


def summary(values: Sequence[float] | np.ndarray) -> str:
    mean, median, worst = (100 * f(values) for f in (np.mean, np.median, np.max))
    return f"mean {mean:5.2f} %   median {median:5.1f} %   worst {worst:4.0f} %"


def report(title: str, cases: Sequence[Case]) -> None:
    print(f"\n{title}: {len({case.kernel for case in cases})} kernels, {len(cases)} cases")
    print("  H100, classic            ", summary(errors(cases, model="classic")))
    print("  H100, default            ", summary(default := errors(cases)))
    if len(cases[0].gpus) > 1:
        print("  H200, default            ", summary(errors(cases, 1)))
        print("  H200, --measured-on H100 ", summary(errors(cases, 1, measured_on="H100")))
    kernels = np.array([case.kernel for case in cases])
    means = {kernel: default[kernels == kernel].mean() for kernel in set(kernels)}
    worst = sorted(means, key=means.__getitem__, reverse=True)[:4]
    print("  worst kernels:", ", ".join(f"{name} {100 * means[name]:.0f} %" for name in worst))


def fit(cases: Sequence[Case], start: Constants) -> Constants:
    """On the H100's times and the ratios of H200 to H100, with a loss that outliers cannot rule."""
    sizes = Counter(case.kernel for case in cases)
    prepared = [(c, work_of(c.launch.metrics), [*map(complete_gpu, c.gpus)]) for c in cases]

    def residuals(logarithms: np.ndarray) -> list[float]:
        constants = Constants(*np.exp(logarithms).tolist())
        found = []
        for case, work, gpus in prepared:
            off = np.log([kernel_time(work, gpu, constants).time_s for gpu in gpus])
            off -= np.log(case.times_s)
            found += [off[0] * (8 / sizes[case.kernel]) ** 0.25, *(2 * (off[1:] - off[0]))]
        return found

    best = least_squares(residuals, np.log(astuple(start)), loss="soft_l1", f_scale=0.05, ftol=1e-3)
    return Constants(*np.exp(best.x).round(3).tolist())


def leave_one_kernel_out(sets: dict[str, list[Case]]) -> None:
    everything = [case for cases in sets.values() for case in cases]
    print("\nFitted on all but the held-out kernels:", overall := fit(everything, FITTED))
    for title, cases in sets.items():
        from_counts, scaled = [], []
        for kernel in sorted({case.kernel for case in cases}):
            constants = fit([case for case in everything if case.kernel != kernel], overall)
            for case in (case for case in cases if case.kernel == kernel):
                work = work_of(case.launch.metrics)
                times = [kernel_time(work, gpu, constants).time_s for gpu in case.gpus]
                from_counts.append(abs(times[0] / case.times_s[0] - 1))
                if len(times) > 1:
                    measured = case.launch.duration_s + EVENT_OVERHEAD_S
                    other = kernel_time(work, launching_as(*case.gpus), constants).time_s
                    scaled.append(abs(measured * other / times[0] / case.times_s[1] - 1))
        print(f"\n{title}, each kernel left out of the fit")
        print("  H100, default            ", summary(from_counts))
        if scaled:
            print("  H200, --measured-on H100 ", summary(scaled))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference", type=Path, metavar="FOLDER")
    parser.add_argument("--refit", action="store_true")
    options = parser.parse_args()
    own = list(cases_in(HERE / "data", None))
    held_out = [case for case in own if case.kernel in HELD_OUT]
    fitted = {"Development": [c.with_basic_metrics() for c in own if c.kernel not in HELD_OUT]}
    if options.reference:
        fitted["Reference"] = list(cases_in(options.reference, options.reference / "gpus.csv"))
    for title, cases in fitted.items():
        report(f"{title}, {len(BASIC_METRICS)} basic counters", cases)
    report("Held out, basic counters", [case.with_basic_metrics() for case in held_out])
    report("Held out, all counters of `dimsim gpu profile`", held_out)
    if options.refit:
        leave_one_kernel_out(fitted)


if __name__ == "__main__":
    main()
