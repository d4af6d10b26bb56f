import csv
import io
import os
import random

import pytest

from sklearn_semvis._utils import format_csv, read_csv, write_csv
from sklearn_semvis.datasets import load_splits

CONVERTED = ["007", "1.50", "1e5", "1-2", "SEPT2", "March 1", "Okt-4", "true", "1234567890123"]
FORMULAS = ["=1+1", "+x", "-x", "@SUM(A1)", "\t=1", " =1", "＝1"]


def as_excel_saves(file, delimiter):
    """It takes a file with no byte-order mark for Windows' own encoding, and quotes little."""
    content = file.read_bytes()
    text = content.decode("utf-8-sig" if content.startswith(b"\xef\xbb\xbf") else "cp1252")
    with file.open("w", encoding="utf-8-sig", newline="") as saved:
        csv.writer(saved, delimiter=delimiter).writerows(csv.reader(io.StringIO(text, newline="")))


def test_what_a_spreadsheet_would_convert_is_marked_as_text():
    risky, plain = CONVERTED + FORMULAS, ["cat", "class1", "café", "12", "/photos/1.jpg"]
    (cells,) = csv.reader([format_csv([[*risky, *plain, 0.5, None]])])
    assert all(cell.startswith("'") for cell in cells[: len(risky)])
    assert cells[len(risky) :] == [*plain, "0.5", ""]


@pytest.mark.parametrize("delimiter", [None, ",", ";"])
def test_any_text_reads_back_exactly(tmp_path, delimiter):
    rng, file = random.Random(0), tmp_path / "table.csv"
    pieces = [*CONVERTED, *FORMULAS, *"a'\",;|\\ \r\n\0\xa0\x85\u2028\ufeffé猫\udce9", "```", "\\n"]
    texts = ["".join(rng.choices(pieces, k=rng.randint(1, 4))) for _ in range(4000)]
    write_csv(file, [["first", "second"], *zip(texts[::2], texts[1::2], strict=True)])
    if delimiter:
        as_excel_saves(file, delimiter)
    table = read_csv(file, lambda rows: rows[0] if rows[0].cells[0] == "first" else None, "")
    assert list(map(list, table.columns)) == [texts[::2], texts[1::2]]


def test_a_table_of_odd_files_and_labels_loads_after_an_edit(tmp_path):
    names = ["007.png", "=a;b.png", " a.png ", "two\nlines.png", os.fsdecode(b"caf\xe9.png")]
    labels = ["007", "café", "SEPT2", "=1+1", ""]
    for name in names:
        (tmp_path / name).touch()
    write_csv(tmp_path / "t.csv", [["image", "label"], *zip(names, labels, strict=True)])
    as_excel_saves(tmp_path / "t.csv", ";")
    data = load_splits(tmp_path / "t.csv")
    assert data.images.tolist() == [str(tmp_path / name) for name in names]
    assert data.target.tolist() == labels
