"""A copy of the package, compiled with the address and undefined-behaviour sanitizers."""

import os
import shutil
import subprocess
import sys
import sysconfig
from hashlib import sha256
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
    folder = folder.resolve()
    skipped = shutil.ignore_patterns("*.so", "__pycache__")
    for part in ("dimsim", "tests"):
        shutil.copytree(ROOT / part, folder / part, ignore=skipped, dirs_exist_ok=True)
    includes = {f"-I{header.parent}" for header in folder.rglob("*.h")}
    includes.add(f"-I{sysconfig.get_path('include')}")
    for source in sorted(folder.glob("dimsim/**/*.pyx")):
        module = source.with_name(source.stem + sysconfig.get_config_var("EXT_SUFFIX"))
        stamp, digest = source.with_suffix(".built-from"), _digest(source, folder)
        if stamp.exists() and stamp.read_text() == digest:
            continue
        print("compiling", source.relative_to(folder), flush=True)
        code, partial = source.with_suffix(".cpp"), source.with_suffix(".partial")
        cython = [sys.executable, "-m", "cython", "--cplus", "-3", "-X", _CYTHON]
        subprocess.run([*cython, source, "-o", code], cwd=folder, check=True)
        compiler = [_COMPILER, "-shared", "-fPIC", *_FLAGS.split(), *includes]
        subprocess.run([*compiler, code, "-o", partial], check=True)
        partial.replace(module)
        stamp.write_text(digest)
    return environment(folder)


def _digest(source, folder):
    """Of all that a module is compiled from."""
    from Cython.Build.Dependencies import create_dependency_tree
    from Cython.Compiler.Main import CompilationOptions, Context

    context = Context.from_options(CompilationOptions(include_path=[str(folder)]))
    used = create_dependency_tree(context, quiet=True).all_dependencies(str(source))
    inputs = sorted({*map(Path, used), *source.parent.glob("*.h")})
    return sha256(_FLAGS.encode() + b"".join(map(Path.read_bytes, inputs))).hexdigest()


def environment(folder):
    """Python is not built with the sanitizers, so their library has to be loaded first."""

    def library(name):
        return subprocess.check_output([_COMPILER, f"-print-file-name={name}"], text=True).strip()

    return os.environ | {
        "PYTHONPATH": str(folder.resolve()),
        "LD_PRELOAD": f"{library('libasan.so')} {library('libstdc++.so')}",
        "ASAN_OPTIONS": "detect_leaks=0:abort_on_error=1:allocator_may_return_null=1:"
        "max_allocation_size_mb=2048:quarantine_size_mb=4:malloc_context_size=0",
        "UBSAN_OPTIONS": "abort_on_error=1",
    }
