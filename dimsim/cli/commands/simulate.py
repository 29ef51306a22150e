from pathlib import Path
from typing import Annotated

import typer

from dimsim.cli.options import (
    EngineOption,
    JsonOption,
    MachineOption,
    SetOption,
    TraceArgument,
    WindowOption,
    machine_from,
)
from dimsim.cli.output import emit


def command(
    trace: TraceArgument,
    machine: MachineOption,
    settings: SetOption = None,
    engine: EngineOption = "auto",
    window: WindowOption = "whole",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="TRACE", help="Write the predicted run as a trace."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Predict the run time on a machine.

    \b
    Example:
      dimsim simulate run -m nominal --set network.latency=2us -o predicted.prv
    """
    from dimsim.report.prediction import print_prediction
    from dimsim.study.simulate import simulate

    target = machine_from(machine, settings)
    result = simulate(trace, target, engine=engine, window=window, predict_trace=bool(output))
    if output:
        from dimsim.formats.saving import save

        result.warnings.extend(save(result.trace, output))
    emit(result.to_dict(), json, lambda: print_prediction(result))
