import csv
import io
import json
import random
import warnings

import pandas as pd
import pytest

from sklearn_semvis.datasets import load_dataset, load_image_table

NAMES = ["1.jpg", "a b/2,é.PNG", "3;.png"]


@pytest.fixture
def read(tmp_path):
    for name in NAMES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def read(text, **options):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        data = load_dataset(tmp_path / "t.csv", **options)
        names = [image.removeprefix(f"{tmp_path}/") for image in data.images]
        return list(zip(names, data.target.tolist(), strict=True))

    return read


def random_table(rng):
    """A table in some spreadsheet's manner, and what it says."""
    labels = ["cat", "007", "NA", "None", "a,b", 'a "b"', "猫", "x;y", "1.50", "label"]
    expected = [(rng.choice(NAMES), rng.choice(labels)) for _ in range(rng.randint(1, 6))]
    headings = ["path", "File Name", "image_path", "id"], ["label", "Class", "category_name"]
    header = [*map(rng.choice, headings), "", "notes"]
    rows = [header] + [[*pair, n, rng.choice(labels)] for n, pair in enumerate(expected)]
    columns = rng.choice([[0, 1], [1, 0], [2, 0, 1], [3, 1, 0], [2, 0, 3, 1]])
    rows = [[row[column] for column in columns] for row in rows]
    if len(columns) == 2 and rng.random() < 0.3:
        del rows[0]
    rows.insert(rng.randint(0, len(rows)), rng.choice([[], [""] * len(columns)]))
    text = io.StringIO(rng.choice(["", "\ufeff"]) + rng.choice(["", "My photos\n"]))
    text.seek(0, io.SEEK_END)
    csv.writer(
        text,
        delimiter=rng.choice(",;\t"),
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows(rows)
    return text.getvalue(), expected


@pytest.mark.filterwarnings("ignore:.*each row counts as an image")
def test_any_table_gives_what_it_says(read):
    rng = random.Random(0)
    for _ in range(500):
        text, expected = random_table(rng)
        assert read(text) == expected, text


def test_a_damaged_table_is_read_or_is_named_in_an_error(read):
    rng, n_refused = random.Random(1), 0
    for _ in range(500):
        content = bytearray(random_table(rng)[0].encode())
        start = rng.randrange(len(content))
        noise = bytes(rng.choices(b'",;\n\0\xff a', k=rng.randint(0, 2)))
        content[start : start + rng.choice([0, 1, 5, 999])] = noise
        try:
            with warnings.catch_warnings(action="ignore"):
                assert all(name and label for name, label in read(bytes(content)))
        except (ValueError, FileNotFoundError) as error:
            assert "t.csv" in str(error)
            n_refused += 1
    assert 0 < n_refused < 500


def test_where_relative_paths_start(tmp_path, monkeypatch):
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/train.csv").write_text("path,label\nx\\1.jpg,cat\n")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileNotFoundError, match="missing, such as"):
        load_image_table("lists/train.csv")
    for folder in "", "lists/images", "lists/train", "lists":
        (tmp_path / folder / "x").mkdir(parents=True)
        (file := tmp_path / folder / "x/1.jpg").touch()
        assert load_image_table("lists/train.csv").images.tolist() == [str(file)]


def test_accents_may_be_decomposed(read):
    assert read("path;label\na b/2,e\u0301.PNG;cafe\u0301\n") == [(NAMES[1], "café")]


def test_rows_without_a_label_are_reported(read):
    with pytest.warns(UserWarning, match="1 image.*line 3"):
        assert read("path,label\n1.jpg,cat\n3;.png,\n") == [("1.jpg", "cat")]


def test_the_label_column_can_be_named(read):
    text = "file,breed,Coat Colour\n1.jpg,pug,fawn\n"
    assert read(text, label_column="coat colour") == [("1.jpg", "fawn")]
    with pytest.raises(ValueError, match=r"'breed'.*--label-column"):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\n1.jpg,cat,dog\n", "line 2: too many cells"),
        ("path,label\n1.jpg,cat\n,dog\n", "line 3: 'dog' has no image"),
        ("path,label,label\n1.jpg,cat,dog\n", "two columns"),
        ('path,label\n1.jpg,"cat\n', "line 2: a quote"),
        ("path,label\n1.jpg,é\n".encode("cp1252"), "not UTF-8"),
        ("child,parent\ncat,animal\n", "not a table of images"),
    ],
)
def test_bad_tables_are_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_hugging_face_parquet_file(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    images = [{"bytes": content, "path": "1.jpg"} for content in (b"a", b"b", b"c")]
    features = {"label": {"names": ["cat", "dog"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    columns = {"image_file_path": ["gone/1.jpg"] * 3, "image": images, "label": [1, -1, 0]}
    parquet.write_table(arrow.table(columns, metadata=metadata), tmp_path / "t.parquet")
    with pytest.warns(UserWarning, match="row 1"):
        data = load_dataset(tmp_path / "t.parquet")
    assert [image.content for image in data.images] == [b"a", b"c"]
    assert data.target.tolist() == ["dog", "cat"]
    everything = load_image_table(tmp_path / "t.parquet", labelled=False)
    assert [image.content for image in everything.images] == [b"a", b"b", b"c"]

    pd.DataFrame({"img": [b"a", b"b"], "y": [3, None]}, index=[7, 2]).to_parquet(tmp_path / "t.pq")
    with pytest.warns(UserWarning, match="no label"):
        assert load_dataset(tmp_path / "t.pq").target.tolist() == ["3"]
    (tmp_path / "t.pq").write_bytes(b"PAR1")
    with pytest.raises(ValueError, match=r"t\.pq is damaged"):
        load_dataset(tmp_path / "t.pq")
