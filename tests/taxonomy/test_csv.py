import csv
import io

import pytest

from sklearn_semvis import Taxonomy
from sklearn_semvis.taxonomy import UnresolvedConceptsError, read_synsets

EDGES = [("cat", "pet"), ("dog", "pet"), ("pet", "animal"), ("émeu; wild, big", "animal")]
SYNSETS = [("tiger", "tiger.n.02"), ("café; table, low", "table.n.02"), ("seal", "n02076196")]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


SAVED_AS = {
    "plain": lambda head, rows: table([head, *rows]),
    "no header": lambda head, rows: table(rows),
    "semicolons": lambda head, rows: table([head, *rows], delimiter=";"),
    "semicolons, no header": lambda head, rows: table(rows, delimiter=";"),
    "tabs": lambda head, rows: table([head, *rows], delimiter="\t"),
    "byte-order mark": lambda head, rows: "\ufeff" + table([head, *rows]),
    "old Mac": lambda head, rows: table([head, *rows], lineterminator="\r"),
    "all quoted": lambda head, rows: table([head, *rows], delimiter=";", quoting=csv.QUOTE_ALL),
    "capitals": lambda head, rows: table([[f" {name.upper()} " for name in head], *rows]),
    "blank rows": lambda head, rows: table([[], head, ["", ""], *rows, [" "], []], delimiter=";"),
    "title": lambda head, rows: "Classes, 2024;\n;\n" + table([head, *rows], delimiter=";"),
    "title, no header": lambda head, rows: "My classes,\n" + table(rows),
    "Excel's hint": lambda head, rows: "sep=;\n" + table([head, *rows], delimiter=";"),
    "swapped": lambda head, rows: table(row[::-1] for row in [head, *rows]),
    "margin and notes": lambda head, rows: table(["", *row, "a\nnote"] for row in [head, *rows]),
    "pasted twice": lambda head, rows: table([head, *rows] * 2),
    "everything": lambda head, rows: (
        "\ufeffTitle;\r\n;\r\n" + table([map(str.title, head), [], *rows], delimiter=";")
    ),
}


@pytest.fixture
def write(tmp_path):
    def write(content):
        path = tmp_path / "file.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_files_read_as_spreadsheets_save_them(write, save):
    assert read_synsets(write(save(["label", "synset"], SYNSETS))) == dict(SYNSETS)
    assert Taxonomy.from_csv(write(save(["child", "parent"], EDGES))).edges() == EDGES


def test_letter_case_in_the_cells(write, wordnet):
    mapping = read_synsets(write("LABEL,SYNSET\nTIGER,TIGER.N.02\nSea Lion,N02077923\n"))
    assert wordnet.resolve(["tiger", "sea_lion"], mapping) == ["n02129604", "n02077923"]
    text = "child,parent\nanimal,\npet,Animal\ndog,PET\nDog,animal.\na,pet\nA,pet\n"
    taxonomy = Taxonomy.from_csv(write(text))
    assert list(taxonomy) == ["animal", "pet", "dog", "a", "A"]
    assert taxonomy.parents("DOG") == ["pet", "animal"]


def test_a_blank_synset_falls_to_the_wnid_and_then_to_the_name(write):
    text = "wnid,label,synset\nn1,a,a.n.01\nn2,b,\n,c,\n"
    assert read_synsets(write(text)) == {"a": "a.n.01", "b": "n2"}


def test_class_names_stay_text_in_the_file_to_edit(write, wordnet):
    risky = ["=1+1", "+x", "-x", "@SUM(A1)", "007", "1-2", "1e5", "FALSE", "'quoted", "'=x"]
    names = [*risky, 'a "b", c', "x;=y", "two\nlines", "12"]
    with pytest.raises(UnresolvedConceptsError) as raised:
        wordnet.resolve(names)
    rows = list(csv.reader(io.StringIO(raised.value.synsets_csv)))[1:]
    assert [label for label, *_ in rows[: len(risky)]] == ["'" + name for name in risky]
    edited = table(
        [["label", "synset"], *([label, "cheetah"] for label, *_ in rows)], delimiter=";"
    )
    assert list(read_synsets(write(edited))) == names


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_synsets, "", "no rows of label,synset"),
        (read_synsets, "label,synset\n", "no rows"),
        (read_synsets, "label,synset\ncafé,x\n".encode("cp1252"), "not UTF-8"),
        (read_synsets, "label,synset\na,x\n".encode("utf-16"), "not UTF-8"),
        (read_synsets, "synset,wnid\na.n.01,n1\n", "line 1.*does not name both columns"),
        (read_synsets, "label,synset\na,x\n\na,y\n", "'x' on line 2 and 'y' on line 4"),
        (read_synsets, "label,synset\npan, frying,x\n", "line 2: too many cells"),
        (read_synsets, 'label,synset\n"a,x\nb,y\n', "line 2: a quote"),
        (read_synsets, "label,synset\n,x\n", "line 2: 'x' has no label"),
        (Taxonomy.from_csv, "from,to\ncat,pet\ndog,pet\n", "line 1.*may be a header"),
        (Taxonomy.from_csv, "pet,cat\npet,dog\n", "first column may hold the parents"),
        (Taxonomy.from_csv, "child,parent\ncat,pet\nTotal\n", "line 3: 'Total' has neither"),
        (Taxonomy.from_csv, "child,parent\ncat,pet\npet,cat\n", "cycle"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(write, read, content, message):
    with pytest.raises(ValueError, match=message):
        read(write(content))


def test_an_accent_is_one_letter_however_it_is_composed(tmp_path):
    path = tmp_path / "taxonomy.csv"
    path.write_text("child,parent\nmocha,caf\u00e9\nlatte,cafe\u0301\n", "utf-8")
    assert Taxonomy.from_csv(path).children("caf\u00e9") == ["mocha", "latte"]


def test_a_name_that_does_not_print_survives_the_printed_file():
    name = "red\N{NO-BREAK SPACE}thing"
    assert Taxonomy.wordnet().resolve([name], {r"red\xa0thing": "car.n.01"}) == ["n02958343"]
