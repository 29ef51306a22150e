from dimsim.cli.options import JsonOption, TraceArgument, WindowOption
from dimsim.cli.output import emit


def command(trace: TraceArgument, window: WindowOption = "whole", json: JsonOption = False) -> None:
    """Say what a trace holds, and what is wrong with it.

    \b
    Example:
      dimsim info run.prv.gz
    """
    from dimsim.report.prediction import print_summary
    from dimsim.study.info import info

    summary = info(trace, window=window)
    emit(summary.to_dict(), json, lambda: print_summary(summary))
