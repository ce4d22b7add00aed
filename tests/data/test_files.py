import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from azr.config.compose import compose, from_stored
from azr.config.schema import Config
from azr.data import files
from azr.data.files import read_lines
from azr.data.records import read_file
from azr.data.text import printable
from azr.errors import UserError

rows = st.lists(
    st.dictionaries(st.text(max_size=3), st.text("a\n\r\u2028\x85é😀") | st.integers()),
    min_size=1,
    max_size=3,
)


@given(
    rows,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n \n", "\n\ufeff", "array", "indented array"]),
    st.booleans(),
)
def test_a_file_reads_the_same_however_it_was_saved(
    tmp_path_factory, rows, encoding, layout, zipped
):
    path = tmp_path_factory.getbasetemp() / "é, a=b.jsonl"
    text = layout.join(json.dumps(row, ensure_ascii=False) for row in rows)
    if "array" in layout:
        text = json.dumps(rows, ensure_ascii=False, indent=2 if "indented" in layout else None)
    path.write_bytes(gzip.compress(text.encode(encoding)) if zipped else text.encode(encoding))
    assert [(line.fields, line.problem) for line in read_lines(path)] == [
        (row, None) for row in rows
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"a": 1},\n{"a": 2},\n]', "line 4: not valid JSON"),
        ('[\n{"a": 1},\n{"a": 2}', "line 3: not valid JSON"),
        ('[{"a": 1}]\n[{"a": 2}]', "line 2: more follows"),
        ('[\n{"a": 1},\n7]', "line 3: not a JSON object"),
        ('{"a": 1}\n{"a": 1, "a": 2}', "line 2: the field 'a' has two values"),
        ('{"a": ' + "[" * 100 + "]" * 100 + "}", "line 1: nested more than 100 deep"),
        ("[ ]", "holds no rows"),
    ],
    ids=range(7),
)
def test_what_is_ambiguous_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "rows.json").write_text(text)
    with pytest.raises(UserError, match=f"rows.json,? {message}"):
        read_file(tmp_path / "rows.json")


def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_CHARACTERS", 100)
    (tmp_path / "rows").write_bytes(gzip.compress(json.dumps({"a": "b" * 1000}).encode()))
    with pytest.raises(UserError, match="line 1: longer than 100"):
        read_file(tmp_path / "rows")
    monkeypatch.setattr(files, "MAX_UNZIPPED_BYTES", 100)
    with pytest.raises(UserError, match="unpacks to more"):
        read_file(tmp_path / "rows")


def test_a_users_preset_may_be_saved_as_utf_16(tmp_path):
    (tmp_path / "experiment").mkdir()
    preset = "# @package _global_\r\ntrack:\r\n  project: é\r\n"
    (tmp_path / "experiment/mine.yaml").write_bytes(preset.encode("utf-16"))
    assert compose(Config, ["experiment=mine"], str(tmp_path)).track.project == "é"


@settings(max_examples=25)
@given(st.text("a\\${}:'", min_size=1))
def test_text_in_a_stored_config_stays_text(text):
    assert from_stored({"track": {"name": text}}).track.name == text


@pytest.mark.parametrize(
    "override",
    ["options.api_key=x", "sampler.vllm.hf_token=x", "tools.search.url=http://127.0.0.1/?key=x"],
)
def test_a_secret_cannot_enter_the_config(override):
    with pytest.raises(UserError, match=r"environment variable|credentials"):
        compose(Config, [override])


def test_broken_lines_are_numbered_and_explained(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"a": 1}\n\n{"a": \n[1]\n' + "[" * 100_000)
    problems = {line.number: line.problem for line in read_lines(path) if line.problem}
    assert list(problems) == [3, 4, 5]
    assert "column" in problems[3] and "object" in problems[4] and "nested" in problems[5]
    path.write_bytes(b'{}\n{"a": "\xe9"}')
    with pytest.raises(UserError, match="line 2: not UTF-8"):
        list(read_lines(path))


def test_control_characters_are_spelled_out():
    assert printable("a\x1b[2J\r\u202eé\n") == "a\\x1b[2J\\r\\u202eé\n"
