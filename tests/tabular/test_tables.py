import io
import zipfile
from random import Random

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.errors import InputError
from monitor.tabular import cell_blocks, reader
from monitor.tabular.cell_blocks import stream_table
from monitor.tabular.lists import split_list
from monitor.tabular.reader import decode, read_table
from monitor.tabular.writer import write_csv

KNOWN = ["doc_id", "notes"]
EXPECTED = [("007", "café, crème"), ("42", "")]


def pairs(data):
    return [(row.get("doc_id"), row.get("notes")) for row in read_table(data, "f", KNOWN).rows]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return saved(book)


def saved(book):
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        'doc_id,notes\n007,"café, crème"\n42,\n',
        "sep=;\r\nDoc ID;Notes\r\n007;café, crème\r\n;\r\n42\r\n",
        "Labels, week 50\r\rNOTES\textra\tdocId\rcafé, crème\t1\t 007\r\t\t42",
        '{"doc_id": "007", "notes": "café, crème"}\n\n{"notes": null, "Doc-Id": 42}\n',
        '[{"doc_id": "007", "notes": "café, crème"}, {"doc_id": 42.0}]',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, encoding):
    assert pairs(text.encode(encoding)) == EXPECTED


def test_the_sheet_and_header_are_found_and_cells_are_named_as_in_a_spreadsheet():
    rows = [["Title"], [], [None, "Doc id", "notes"], [None, "007", "café, crème"], [None, 42.0]]
    data = workbook(help=[["notes"], ["doc_id"]], labels=rows)
    assert pairs(data) == EXPECTED
    assert next(read_table(data, "f", KNOWN).rows).where("notes") == "cell C4 (notes)"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "is empty"),
        (b"a,b\n1,2\n", "no header row"),
        (b"doc_id,notes,Notes\n", "notes twice"),
        (b'doc_id,notes\n1,"open\n2,x\n', "row 2: a quoted cell"),
        (b"doc_id,notes\n1,a,b\n", "row 2: it has more cells"),
        (b'{"doc_id": 1}\n{"doc_id": \n', "line 2: not valid JSON"),
        (b'{"doc_id": 1}\n5\n', "line 2: expected a JSON object"),
        (b'{"doc_id": ' + b"[" * 100_000, "too deep"),
        (b"PK\x03\x04 cut off", "not a workbook"),
        (workbook(a=[KNOWN, [1]], b=[KNOWN, [2]]), "several sheets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_is_refused_with_its_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        pairs(data)


def test_a_json_file_that_starts_with_a_comment_is_refused_as_json():
    with pytest.raises(InputError, match="line 1: not valid JSON"):
        read_table(b'# labels\n{"doc_id": 1, "notes": "a"}\n', "labels.JSONL", KNOWN)


def test_a_workbook_that_would_fill_memory_is_refused():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "doc_id", "stray"
    with pytest.raises(InputError, match="spans more than"):
        pairs(saved(book))

    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as part,
    ):
        for _ in range(257):
            part.write(bytes(2**20))
    with pytest.raises(InputError, match="unpacks to more than"):
        pairs(buffer.getvalue())


def test_formulas_are_written_as_text_and_numbers_as_numbers():
    data = write_csv(["a"], [["=1+1"], [" @x"], [-1.5], [None]])
    assert data == b"\xef\xbb\xbfa\r\n'=1+1\r\n' @x\r\n-1.5\r\n\"\"\r\n"


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("'=+-@\t\r\n \",;a1é"))
def test_any_text_written_to_csv_reads_back_unchanged(text):
    assert pairs(write_csv(KNOWN, [["1", text]])) == [("1", text.strip())]


@pytest.mark.parametrize("text", ["a, 7", "a;7;", "a\n7", '["a", 7]', "['a', '7']"])
def test_a_list_in_a_cell_can_be_typed_in_several_ways(text):
    assert split_list(text) == ["a", "7"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_taken_for_another_encoding(text, encoding):
    assert decode(f"id\n{text}".encode(encoding), "f") == f"id\n{text}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_long_stream_reads_as_the_whole_file_would(encoding):
    data = ("Title\ndoc_id;notes\n" + '007;"café,\ncrème"\n' * 30_000).encode(encoding)
    assert [values for _, values, _ in streamed(data)] == [["007", "café,\ncrème"]] * 30_000


def test_a_late_row_in_another_encoding_costs_only_itself():
    data = b"doc_id,notes\n" + b"1,plain\n" * 40_000 + b"2,caf\xe9\n3,caf\xc3\xa9\n"
    *_, bad, good = streamed(data)
    assert "encoding" in bad[2]
    assert good[1:] == (["3", "café"], "")


def test_a_stream_in_blocks_has_the_rows_of_the_whole_file(monkeypatch):
    monkeypatch.setattr(cell_blocks, "BLOCK_LENGTH", 40)
    monkeypatch.setattr(reader, "_PIECE_BYTES", 7)
    random = Random(0)
    usual = ["1", "a b ", '"a,;""b"""', '"a\nb"', '"a\r\n"', "é", ""]
    odd = [" a", ' "a,b"', 'a"b', "'=1", "'a", "\ufeffa", "\0", "\u00a0", '""', "\t", '"a" ', '"']
    for _ in range(150):
        separator, lines = random.choice(",;\t|"), []
        for _ in range(20):
            cells = [
                random.choice(odd[:-2] if random.random() < 0.04 else usual)
                for _ in range(random.choice([2] * 30 + [0, 1, 3]))
            ]
            cells = random.choice([cells] * 60 + [["doc_id", "notes"]] * 2 + [odd[-2:]])
            lines.append(separator.join(cells) + random.choice(["\n", "\r\n"] * 20 + ["\r"]))
        data = f"doc_id{separator}notes\n{''.join(lines)}\n".encode()

        def whole(data):
            rows = read_table(data, "f", KNOWN).rows
            return ((row.number, row.values, row.problem) for row in rows)

        assert up_to_an_error(streamed, data) == up_to_an_error(whole, data), data


def up_to_an_error(read, data):
    rows = []
    try:
        rows.extend(read(data))
    except InputError as error:
        rows.append(str(error))
    return rows


def streamed(data):
    """Each row's number, cells and problem."""
    for block in stream_table(io.BytesIO(data), "f", KNOWN)[1]:
        rows = zip(*(column.to_pylist() for column in block.columns), strict=True)
        for index, cells in enumerate(rows):
            row = block.uneven.get(index)
            yield block.numbers[index], *((row.values, row.problem) if row else (list(cells), ""))
