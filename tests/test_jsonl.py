import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr.errors import UserError
from azr.jsonl import read_lines
from azr.text import printable

rows = st.lists(
    st.dictionaries(st.text(max_size=3), st.text("a\n\r\u2028\x85é😀") | st.integers()),
    min_size=1,
    max_size=3,
)


@given(
    rows, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n", "\n\n"])
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path_factory, rows, encoding, newline):
    path = tmp_path_factory.getbasetemp() / "rows.jsonl"
    path.write_bytes(
        newline.join(json.dumps(row, ensure_ascii=False) for row in rows).encode(encoding)
    )
    assert [(line.fields, line.problem) for line in read_lines(path)] == [
        (row, None) for row in rows
    ]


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
