import gzip

import pytest

from dimsim import InputError
from dimsim.files import limits, reading
from dimsim.files.reading import LineChunks, read_text
from dimsim.files.writing import whole_file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_text_reads_alike_however_it_falls_into_blocks(
    tmp_path, monkeypatch, encoding, newline, pack
):
    monkeypatch.setattr(reading, "CHUNK_BYTES", 37)
    text = "latency: 5 µs\n\nname: café\n" * 40 + "end"
    (tmp_path / "f").write_bytes(pack(text.replace("\n", newline).encode(encoding)))
    assert read_text(tmp_path / "f") == text


def test_a_cut_gzip_gives_its_whole_lines_and_says_so(tmp_path):
    text = b"".join(b"%d\n" % number for number in range(5000))
    (tmp_path / "f").write_bytes(gzip.compress(text)[:4000])
    chunks = LineChunks(tmp_path / "f")
    lines = b"".join(chunks)
    assert chunks.cut_short
    assert len(lines) > 4000
    assert text.startswith(lines)


def test_limits_refuse_endless_lines_and_gzip_bombs(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1000)
    monkeypatch.setattr(limits, "COMPRESSION_RATIO_FROM_BYTES", 1000)
    (tmp_path / "line").write_bytes(b"1" * 2000)
    (tmp_path / "bomb").write_bytes(gzip.compress(b"\n" * 10**7))
    for name, cause in (("line", "a line is longer"), ("bomb", "beyond the limit")):
        with pytest.raises(InputError, match=cause):
            list(LineChunks(tmp_path / name))


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(tmp_path / "out.csv") as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]
