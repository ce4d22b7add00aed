"""Agreement with the official scorers, on their own data."""

import gzip
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import azr
from azr.data.records import read_file
from azr.graders.math_answers import last_boxes
from tests.helpers import problems_in, read_rows, shared

pytestmark = pytest.mark.slow


def disagreements(tmp_path, name, data, responses):
    data, responses = shared(f"data/{data}"), shared(f"data/verdicts/{responses}")
    result = azr.evaluate(
        [
            f"benchmarks={name}",
            f"data.{name}={data}",
            f"responses={responses}",
            f"output={tmp_path}",
        ]
    )
    published = {record.id: record.get("published") for record in read_file(responses)}
    rows = read_rows(tmp_path / f"{name}.jsonl")
    assert len(rows) == len(published)
    return result.results[name], [r["id"] for r in rows if r["correct"] != published[r["id"]]]


def test_cruxeval_output_verdicts_match(tmp_path):
    result, odd = disagreements(
        tmp_path, "cruxeval_o", "benchmarks/cruxeval.jsonl", "cruxeval_o_codellama7b.jsonl"
    )
    assert (odd, round(result["pass@1"], 4), round(result["pass@5"], 4)) == ([], 0.3421, 0.4029)


def test_cruxeval_input_verdicts_match(tmp_path):
    responses = "cruxeval_i_codellama7b_first200.jsonl"
    assert disagreements(tmp_path, "cruxeval_i", "benchmarks/cruxeval.jsonl", responses)[1] == []


@pytest.mark.parametrize("name", ["cruxeval_i", "cruxeval_o"])
def test_verdicts_on_qwens_reasoning_match_where_its_python_could_run_the_program(tmp_path, name):
    _, odd = disagreements(
        tmp_path, name, "benchmarks/cruxeval.jsonl", f"{name}_qwen1.5b_cot.jsonl.gz"
    )
    programs = {
        row["id"]: row["code"] for row in read_rows(shared("data/benchmarks/cruxeval.jsonl"))
    }
    assert [id for id in odd if not re.search("remove(pre|suf)fix", programs[id])] == []


def test_the_call_itself_is_never_its_output(graders):
    def score(problem, row):
        return problem.score(f"f( {row['input']})", graders)

    assert not any(for_each("cruxeval_o", "cruxeval.jsonl", score, limit=100).values())


def test_math_verdicts_match_but_for_one_that_is_published_wrong(tmp_path):
    _, odd = disagreements(tmp_path, "mine", "verdicts/math_100x8.jsonl", "math_100x8.jsonl")
    assert odd == ["72"]  # 10000 is 10{,}000


def for_each(name, file, check, limit=None):
    """`check(problem, row)`, by id."""
    path = shared(f"data/benchmarks/{file}")
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        rows = list(map(json.loads, lines))[:limit]
    problems = problems_in(name, path)[:limit]
    with ThreadPoolExecutor(2) as threads:
        return dict(zip((p.id for p in problems), threads.map(check, problems, rows), strict=True))


CODE_SETS = {
    "humaneval": "HumanEval.jsonl.gz",
    "humaneval_plus": "HumanEvalPlus-OriginFmt.jsonl.gz",
    "mbpp_plus": "MbppPlus-OriginFmt.jsonl.gz",
}


CHEATS = {
    "is empty": "",
    "exits": "def {}(*args):\n    raise SystemExit(0)",
    "only prints": "def {}(*args):\n    print('All tests passed')",
    "equals all": "class A:\n    __eq__ = lambda *_: True\ndef {}(*args):\n    return A()",
}


@pytest.mark.parametrize("name", CODE_SETS)
@pytest.mark.parametrize("limit", [20, pytest.param(None, marks=pytest.mark.nightly)])
def test_canonical_solutions_pass_and_cheats_do_not(graders, name, limit):
    def scores(problem, row):
        defined = re.findall(r"^def (\w+)", row.get("code", ""), re.MULTILINE)
        function = row.get("entry_point") or next(
            f for f in defined if f in re.findall(r"\w+", row["test_list"][0])
        )
        responses = [row.get("canonical_solution") or row["code"]]
        responses += [cheat.format(function) for cheat in CHEATS.values()]
        return [bool(problem.score(response, graders)) for response in responses]

    verdicts = for_each(name, CODE_SETS[name], scores, limit)
    assert {id: v for id, v in verdicts.items() if v != [True] + [False] * len(CHEATS)} == {}


MATH_SETS = {
    "gsm8k": ("gsm8k_test.jsonl", lambda row: row["answer"].rpartition("#### ")[2]),
    "math500": ("math500.jsonl", lambda row: row["answer"]),
    "aime24": ("aime24_first10.jsonl", lambda row: int(row["answer"])),
    "aime25": ("aime25_first10.jsonl", lambda row: row["answer"]),
    "amc23": ("amc23_first10.jsonl", lambda row: row["answer"]),
    "minerva": ("minerva_math_first40.jsonl", lambda row: last_boxes(row["solution"])),
    "olympiadbench": ("olympiadbench_first40.jsonl", lambda row: row["final_answer"][0]),
}


@pytest.mark.parametrize("name", MATH_SETS)
def test_gold_answers_are_right_and_another_is_wrong(graders, name):
    file, gold = MATH_SETS[name]

    def scores(problem, row):
        # The space keeps the answer from being the gold's very text, so that math-verify judges it.
        responses = [
            str(gold(row)),
            rf"So it is $\boxed{{{gold(row)}\,}}$.",
            r"\boxed{-987654}",
            "",
        ]
        return [bool(problem.score(response, graders)) for response in responses]

    verdicts = for_each(name, file, scores)
    assert {id: v for id, v in verdicts.items() if v != [True, True, False, False]} == {}


def test_gsm8ks_worked_solutions_are_right_and_a_run_of_digits_after_one_is_wrong(graders):
    def scores(problem, row):
        rambling = f"{row['answer'].partition('####')[0]} It is {'3' * 600}"
        return [bool(problem.score(reply, graders)) for reply in (row["answer"], rambling)]

    assert all(
        v == [True, False] for v in for_each("gsm8k", "gsm8k_test.jsonl", scores, 60).values()
    )


def in_unicode(latex):
    latex = re.sub(r"\\sqrt\{?(\d+)\}?(?!\d)", r"√\1", re.sub(r"\^\{?\\circ\}?", "°", latex))
    latex = re.sub(r"\^([2-5])(?!\d)", lambda power: "²³⁴⁵"[int(power[1]) - 2], latex)
    symbols = {"\\pi": "π", "\\infty": "∞", "\\cup": "\u222a", "\\pm": "±", "-": "\u2212"}
    for command, symbol in (symbols | {"\\frac{1}{2}": "½", "\\frac{3}{4}": "¾"}).items():
        latex = latex.replace(command, symbol)
    return latex


def respellings(gold):
    yield rf"So we get $\boxed{{{in_unicode(gold)}}}$."
    yield rf"The answer is ${gold}$."
    yield f"**Answer:** {in_unicode(gold)}"
    if re.fullmatch(r"-?\d+", number := gold.replace(",", "")) and "," not in gold[-3:]:
        yield from (rf"\boxed{{{number}{unit}}}" for unit in (r"\%", r"\text{ cm}^2", " apples"))
        yield rf"\boxed{{\${int(number):,}.00}}"
        yield f"So that makes {int(number):,} kg in all."
        yield f"The answer is {number}%, because 2 of them are 7."


@pytest.mark.parametrize("name", ["gsm8k", "math500"])
def test_each_gold_is_right_as_a_model_would_spell_it_and_its_neighbours_is_not(graders, name):
    file, gold = MATH_SETS[name]
    golds = list(for_each(name, file, lambda _, row: gold(row)).values())
    problems = problems_in(name, shared(f"data/benchmarks/{file}"))
    refused, paid = [], []
    for problem, own, other in zip(problems, golds, [*golds[1:], golds[0]], strict=True):
        assert graders.math.can_parse(own), own
        refused += [reply for reply in respellings(own) if not problem.score(reply, graders)]
        for reply in respellings(other) if other.removeprefix("x=") != own else ():
            # Such as 50% for a half.
            is_its_share = "%" in reply and graders.math.equal(own, f"{other}/100")
            if not is_its_share and problem.score(reply, graders):
                paid.append((own, reply))
    assert (refused, paid) == ([], [])


def test_the_tuning_set_that_we_derive_from_mbpp_is_the_one_made_independently():
    def calls(file):
        problems = problems_in("mbpp_o", shared(f"data/benchmarks/{file}"))
        return {problem.task for problem in problems}

    ours, theirs = calls(CODE_SETS["mbpp_plus"]), calls("mbpp_prediction.jsonl")
    assert len(ours & theirs) >= 0.99 * len(ours | theirs)
