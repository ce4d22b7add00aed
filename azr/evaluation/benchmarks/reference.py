"""The reference implementation's validation parquet: input and output prediction.

Its prompts are already framed in that project's words, so they are made again from the programs.
"""

from dataclasses import replace

from azr.data.records import Record
from azr.evaluation.benchmarks import cruxeval
from azr.graders.problem import Problem

_READERS = {"pred_code_i": cruxeval.input_problem, "pred_code_o": cruxeval.output_problem}


def is_reference(record: Record) -> bool:
    return record.get("extra_info.metric") in list(_READERS)


def problem(record: Record) -> Problem:
    if not is_reference(record):
        raise record.error(
            f"extra_info.metric must be {' or '.join(_READERS)}, as in the first row"
        )
    parts = {name: record.text(f"extra_info.{name}") for name in ("input", "output")}
    kind = None if record.get("data_source") is None else record.text("data_source")
    task = replace(record, fields={"code": record.text("problem"), **parts})
    return replace(_READERS[record.text("extra_info.metric")](task), kind=kind)
