"""A copy of the package, compiled with the address and undefined-behaviour sanitizers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Python's own flags define what overflow does; -fno-wrapv takes that back, so that it is reported.
_FLAGS = (
    "-O0 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=vptr "
    "-fno-sanitize-recover=all -fno-wrapv -D_GLIBCXX_ASSERTIONS -UNDEBUG -ffp-contract=off"
)
_CYTHON = "boundscheck=False,wraparound=False,cdivision=True,initializedcheck=False"
_COMPILER = os.environ.get("CXX", "g++")


def build(folder):
    """Brings `folder` up to date, and returns the environment in which to run from it."""
    import sysconfig

    folder = folder.resolve()
    skipped = shutil.ignore_patterns("*.so", "__pycache__")
    for part in ("dimsim", "tests"):
        shutil.copytree(ROOT / part, folder / part, ignore=skipped, dirs_exist_ok=True)
    includes = {f"-I{header.parent}" for header in folder.rglob("*.h")}
    includes.add(f"-I{sysconfig.get_path('include')}")
    for source in sorted(folder.glob("dimsim/**/*.pyx")):
        module = source.with_name(source.stem + sysconfig.get_config_var("EXT_SUFFIX"))
        inputs = [source, *source.parent.glob("*.h"), *_declarations(source, folder)]
        if module.exists() and all(f.stat().st_mtime < module.stat().st_mtime for f in inputs):
            continue
        print("compiling", source.relative_to(folder), flush=True)
        code, partial = source.with_suffix(".cpp"), source.with_suffix(".partial")
        cython = [sys.executable, "-m", "cython", "--cplus", "-3", "-X", _CYTHON]
        subprocess.run([*cython, source, "-o", code], cwd=folder, check=True)
        compiler = [_COMPILER, "-shared", "-fPIC", *_FLAGS.split(), *includes]
        subprocess.run([*compiler, code, "-o", partial], check=True)
        partial.replace(module)
    return environment(folder)


def _declarations(source, folder):
    from Cython.Build.Dependencies import create_dependency_tree
    from Cython.Compiler.Main import CompilationOptions, Context

    context = Context.from_options(CompilationOptions(include_path=[str(folder)]))
    return map(Path, create_dependency_tree(context, quiet=True).all_dependencies(str(source)))


def environment(folder):
    """Python is not built with the sanitizers, so their library has to be loaded first."""

    def library(name):
        return subprocess.check_output([_COMPILER, f"-print-file-name={name}"], text=True).strip()

    return os.environ | {
        "PYTHONPATH": str(folder.resolve()),
        "LD_PRELOAD": f"{library('libasan.so')} {library('libstdc++.so')}",
        "ASAN_OPTIONS": "detect_leaks=0:abort_on_error=1:allocator_may_return_null=1:"
        "max_allocation_size_mb=2048:quarantine_size_mb=32:malloc_context_size=0",
        "UBSAN_OPTIONS": "abort_on_error=1",
    }
