import csv
from dataclasses import replace

import pytest

from dimsim.compute.gpu.gpus import append_gpu, find_gpu, read_gpus
from dimsim.errors import InputError
from tests.compute.gpu.samples import GPUS_CSV, HEADER, ROUND, written


def test_the_last_row_of_a_name_wins(tmp_path):
    path = written(tmp_path, "g.csv", GPUS_CSV + '"Round", 1, 2, 3, 4, 5, 6, 7\n')
    assert [gpu.fp32_flops for gpu in read_gpus(path)] == [1e9, 2e12]


def test_appending_keeps_old_rows_and_suits_a_strict_reader(tmp_path):
    saved = HEADER.replace(",", ";").lower().strip() + ";Price\n"
    saved += "Round;2.000,0;1000;1000;100;400;250;1000;99,5\n"
    path = written(tmp_path, "g.csv", saved)
    new = replace(find_gpu("H100"), name='A "new", fast one')
    append_gpu(path, new)
    assert read_gpus(path) == (ROUND, new)
    header, *rows = csv.reader(path.read_text().splitlines())
    assert [title.strip('" ') for title in header[:2]] == ["GPU", "GFLOPS - SP"]
    numbers = [[float(row[i]) for i in range(1, len(header))] for row in rows]
    assert numbers[0][:8] == [2000, 1000, 1000, 100, 400, 250, 1000, 99.5]


def test_appending_never_overwrites_another_kind_of_file(tmp_path):
    path = written(tmp_path, "notes.csv", "a,b\n1,2\n")
    with pytest.raises(InputError, match="no column 'GPU'"):
        append_gpu(path, ROUND)
    assert path.read_text() == "a,b\n1,2\n"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('"X", 1, 2, 3, 0, 5, 6, 7', r"g.csv:2: 'GBSEC - DRAM' of X .* it is 0"),
        ('"X", 1, 2, 3', r"g.csv:2: 'GBSEC - DRAM' of X .* missing"),
        ("", "lists no GPU"),
    ],
)
def test_bad_rows(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        read_gpus(written(tmp_path, "g.csv", HEADER + row))


def test_names():
    assert find_gpu("h200").name == "NVIDIA H200"
    with pytest.raises(InputError, match="could mean"):
        find_gpu("nvidia")
    with pytest.raises(InputError, match="no GPU 'H20'"):  # another card, not a short H200
        find_gpu("H20")
