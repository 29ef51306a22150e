"""The three files of a trace share a stem."""

from pathlib import Path

LABEL_SUFFIXES = (".pcf", ".row")


def stem_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def companion(path: Path, suffix: str) -> Path | None:
    """The file beside `path` with this suffix, in either case, compressed or not."""
    for stem in (stem_of(path), path.name):
        for ending in (suffix, suffix.upper()):
            for compressed in ("", ".gz", ".GZ"):
                candidate = path.with_name(stem + ending + compressed)
                if candidate != path and _exists(candidate):
                    return candidate
    return None


def _exists(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # the suffix made the name too long
        return False
