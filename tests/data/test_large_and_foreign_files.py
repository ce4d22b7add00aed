import csv
import gzip
import time
import tracemalloc

import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from azr.data import corpus
from azr.data.records import HubSet, read_file, read_hub
from azr.errors import UserError
from tests.helpers import write_rows


@settings(max_examples=40)
@given(st.text('a,;\t"\n ').map("a{}".format), st.sampled_from(",;\t"), st.booleans())
def test_a_csv_file_reads_the_same_with_any_delimiter(tmp_path_factory, text, delimiter, hinted):
    path = tmp_path_factory.getbasetemp() / "rows.csv"
    with path.open("w", newline="") as file:
        file.write(f"sep={delimiter}\r\n" * hinted)
        rows = [["question", "answer", "note, if any"], [text, "2.5", ""]]
        csv.writer(file, delimiter=delimiter).writerows(rows)
    (record,) = read_file(path)
    assert record.fields == {"question": text, "answer": "2.5", "note, if any": None}
    assert record.line == 2 + hinted


@pytest.mark.parametrize("number", ["0,5", "1,234", "-1.234,5"])
def test_a_comma_in_a_number_is_refused_only_where_it_is_read(tmp_path, number):
    (tmp_path / "rows.csv").write_text(f"question;weight\nOf 1,2 and 3?;{number}\n")
    (record,) = read_file(tmp_path / "rows.csv")
    assert record.text("question") == "Of 1,2 and 3?"
    with pytest.raises(UserError, match=f"line 2: the field weight is '{number}'.*decimal"):
        record.text("weight")


@pytest.mark.parametrize(("header", "text"), [("id, response", "a"), ("id,response", " a")])
def test_a_cells_first_space_is_dropped_only_if_the_header_has_one_too(tmp_path, header, text):
    (tmp_path / "rows.csv").write_text(f"{header}\n1, a\n")
    assert read_file(tmp_path / "rows.csv")[0].text("response") == text


@pytest.fixture
def download(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, file, **__: tmp_path / file)
    return lambda *files: read_hub(HubSet("some/set", files=files), "")


def test_lines_of_megabytes_load_and_stay_on_disk(tmp_path, download):
    rows = [{"name": f"é{n}", "tests": str(n) * (3 << 20)} for n in range(3)]
    write_rows(tmp_path / "a.jsonl", rows[:2])
    write_rows(tmp_path / "b.jsonl", rows[2:])
    download("b.jsonl")  # for its imports
    tracemalloc.start()
    records = download("a.jsonl", "b.jsonl")
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1 << 20 and [dict(record.fields) for record in records] == rows


def test_the_cause_of_a_failed_load_is_told(tmp_path, download, monkeypatch):
    (tmp_path / "a.jsonl").write_text('{"a": 1}\n{"a": "cut')
    with pytest.raises(UserError, match=r"a\.jsonl, line 2: not valid JSON"):
        download("a.jsonl")

    def fail(*_, **__):
        raise RuntimeError("An error occurred") from OSError("No space left on device")

    monkeypatch.setattr("datasets.load_dataset", fail)
    with pytest.raises(UserError, match="An error occurred: No space left on device"):
        read_hub(HubSet("some/set"), "")


def test_a_corpus_of_one_long_line_takes_no_longer_than_many_short_ones(tmp_path):
    def seconds(text):
        (tmp_path / "corpus.txt").write_text(text)
        start = time.process_time()
        passages = corpus.read_corpus(str(tmp_path)).passages
        spent = time.process_time() - start
        assert "".join(p.text for p in passages).replace("\n", "") == text.replace("\n", "")
        return spent

    assert seconds("x" * (8 << 20)) < 5 * seconds(("x" * 1023 + "\n") * (8 << 10))


@pytest.mark.parametrize("name", ["a.txt.gz", "a.parquet"])
def test_a_corpus_is_limited_by_its_unpacked_size(tmp_path, monkeypatch, name):
    text = "word " * 20_000
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(text.encode()))
    pyarrow.parquet.write_table(pyarrow.table({"text": [text]}), tmp_path / "a.parquet")
    assert corpus.read_corpus(str(tmp_path / name)).passages
    monkeypatch.setattr(corpus, "_MAX_BYTES", len(text) // 2)
    with pytest.raises(UserError, match="unpacked"):
        corpus.read_corpus(str(tmp_path / name))
