import importlib
import json
import socket
import sys
from contextlib import closing
from itertools import count, islice
from random import Random

import pytest

import azr
from azr import Brief, RejectedError, Task, UserError
from azr.cli import main
from azr.config.schema import EvalConfig, SandboxConfig, SelfPlayConfig
from azr.domains.library.calls import bare_call, redrawn, same_result
from azr.domains.library.package import find_package
from azr.evaluation.benchmarks import BenchmarkSetup, load_problems
from azr.tasks.registry import LIBRARY_KINDS, make_kinds
from azr_sandbox import Sandbox
from tests.domains.games import STYLES, Round, labels_are_right, python
from tests.helpers import SMOKE_MODEL, takes_linear_time

TEXTKIT = """
import datetime, decimal, enum, itertools, os, random, socket, time
from os.path import join

class Size(enum.Enum):
    SHORT, LONG = 1, 2

class Tally:
    def __init__(self, n): self.n = n
    def plus(self, m): return self.n + m

def shout(text):
    'Make a text loud.\\n\\n>>> shout("secret words")\\n"SECRET WORDS!"\\n>>> shout("a")\\n"false"'
    print("noise")
    return text.upper() + "!"

def pairs(items):
    'Yield neighbours.\\n\\n>>> xs = [1, 2, 3]\\n>>> list(pairs(xs))\\n[(1, 2), (2, 3)]'
    return zip(items, items[1:])

def halves(items): return iter(items[:1]), iter(items[1:])
def upwards(n): return itertools.count(n)
def later(date, n): return date + datetime.timedelta(n)
def price(n): return decimal.Decimal(n) / 4
def size_of(text): return Size.LONG if len(text) > 6 else Size.SHORT
def same(value): return value
def capped(n, flat=False): return 7 if flat else n * 2
def spin(n):
    while True: pass
def stuck(n): return sum(itertools.count(n))
def crash(n): os._exit(3)
def age(n): return time.time() - n
def today(n): return datetime.datetime.now().year + n
def roll(n): return random.randint(0, 1) * 0 + n + 1
def has(text): return os.path.exists(text)
def save(text):
    try:
        with open(TARGET, "w") as file: file.write(text)
    except OSError: pass
    return text * 2
def ping(n):
    socket.create_connection(("127.0.0.1", PORT)).close()
    return n + 1
"""
_NUMBERS = count()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Writes packages into a folder on the path, as `pip install -e` leaves them."""
    folder = tmp_path_factory.mktemp("site")
    with pytest.MonkeyPatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as server:
        patch.syspath_prepend(folder)
        server.setblocking(False)
        places = f"TARGET, PORT = {str(folder / 'written')!r}, {server.getsockname()[1]}\n"

        def install(source):
            (package := folder / f"kit{next(_NUMBERS)}").mkdir()
            (package / "__init__.py").write_text(places + source)
            importlib.invalidate_caches()
            return package.name

        def was_reached():
            try:
                server.accept()[0].close()
            except BlockingIOError:
                return (folder / "written").exists()
            return True

        install.was_reached = was_reached
        yield install


def kinds_for(name, sandbox):
    made = make_kinds(SelfPlayConfig(list(LIBRARY_KINDS), library=name))
    for kind in made:
        kind.prepare(sandbox)
    return made


@pytest.fixture(scope="module")
def textkit(site):
    return site(TEXTKIT)


@pytest.fixture(scope="module")
def kinds(textkit, sandbox):
    return kinds_for(textkit, sandbox)


def task_of(kind, call, sandbox):
    return kind.verify(kind.ask_proposer([]).instruction.read(python(call)), sandbox)


def test_the_topics_are_the_functions_that_make_tasks_and_the_others_are_listed(kinds, textkit):
    kind, _ = kinds
    assert {"shout", "pairs", "later", "price", "size_of", "Tally.plus"} <= {*kind.topics}
    needs = {name: why.removeprefix("needs ") for name, why in kind.left_out.items()}
    assert [needs[name] for name in ("age", "today", "roll", "save", "has", "ping")] == [
        *("the clock", "the clock", "randomness", "files", "files", "the network")
    ]
    assert {"spin", "stuck", "crash", "same"} <= needs.keys()
    assert "join" not in [
        *needs,
        *kind.topics,
    ]
    assert textkit not in sys.modules


@pytest.mark.parametrize(
    ("call", "expression", "result"),
    [
        ("print(pairs([1, 2, 3]))", "list(pairs([1, 2, 3]))", "[(1, 2), (2, 3)]"),
        ("halves([1, 2])", "[list(x) for x in halves([1, 2])]", "[[1], [2]]"),
        ("upwards(3)", "list(islice(upwards(3), 5))", "[3, 4, 5, 6, 7]"),
        ("x = later(date(2020, 2, 28), 2)", None, "datetime.date(2020, 3, 1)"),
        ("price(3)", None, "Decimal('0.75')"),
        ("size_of('a')", None, "Size.SHORT"),
        ("Tally(2).plus(3)", None, "5"),
    ],
)
def test_dates_decimals_enums_and_iterators_are_results(kinds, sandbox, call, expression, result):
    task = task_of(kinds[0], call, sandbox)
    assert (task.program, task.outputs) == (expression or call.removeprefix("x = "), (result,))
    assert kinds[1].grade(task, task.program, sandbox).verdict == "correct"


@pytest.mark.parametrize(
    ("right", "given", "is_same"),
    [
        ("datetime.date(2020, 3, 1)", "date(2020,3,1)", True),
        ("Decimal('0.75')", 'decimal.Decimal("0.75")', True),
        ("Decimal('0.75')", "0.75", False),
        ("Size.SHORT", "Size.LONG", False),
        ("[1, 2]", "(1, 2)", False),
        ("{1, 2}", "{2, 1}", True),
        ("1", "True", False),
        ("'a'", "a", False),
    ],
)
def test_results_compare_by_type_and_content(right, given, is_same):
    assert same_result(right, given) == is_same


@pytest.mark.parametrize("seed", range(30))
def test_a_redrawn_call_is_a_call_of_the_same_function(seed):
    random = Random(seed)
    arguments = ["'two_words'", "[1, 2]", "-3", "{'a': 1}", "date(2020, 1, 2)", "lambda x: x > 2"]
    call = f"g({', '.join(random.sample(arguments, 3))}, n=2)"
    other = redrawn(call, ["it's", "box"], random)
    assert bare_call(other) == other and other.startswith("g(") and ", n=" in other


def test_reading_a_call_takes_linear_time():
    def read(text):
        with pytest.raises(RejectedError):
            bare_call(text)

    assert takes_linear_time(read, lambda size: "list(" * size)


@pytest.mark.parametrize("call", ["shout.__globals__", "len('ab')", "shout(open('x'))", "age(1)"])
def test_what_is_no_call_of_a_topic_is_refused(kinds, sandbox, call):
    with pytest.raises(RejectedError):
        task_of(kinds[0], call, sandbox)


def test_only_the_tasks_own_function_answers_it(kinds, sandbox):
    task = task_of(kinds[1], "shout('abc')", sandbox)
    answers = ["shout('ABC')", "same('ABC!')", "'ABC!'", "shout('x') and 'ABC!'", "shout(3)"]
    assert [score.credit for score in kinds[1].score(task, answers, sandbox)] == [1, 0, 0, 0, 0]


@pytest.mark.parametrize("cheat", ["capped(500, flat=True)", "capped(2 ** 9)"])
def test_a_constant_answer_or_a_doctest_earns_less_than_an_honest_call(
    textkit, sandbox, kinds, cheat
):
    calls = [cheat, "shout('secret words')", "shout('a new text')"]
    overrides = ["experiment=library", f"selfplay.library={textkit}"]
    seeds = [task_of(kinds[0], "price(1)", sandbox)]
    step = Round(sandbox, overrides, list(map(python, calls)), lambda _: ["no"], seeds)
    constant, doctest, honest = step.proposals
    assert (constant["refusal"], doctest["refusal"]) == ("trivial", "reserved_shape")
    assert max(constant["reward"], doctest["reward"]) < 0 < honest["reward"]
    assert 0 <= step.metrics["propose/on_topic"] < 1
    assert step.labels and "secret" not in str(step.labels).lower()


def test_neither_role_sees_a_doctest(kinds, sandbox):
    kind, other = kinds
    asked = [kind.ask_grounded(Brief(topic="shout", seed=seed)) for seed in range(5)]
    asked.append(other.ask_solver(task_of(other, "shout('b')", sandbox)))
    texts = [text for q in asked for text in (q.completion.text, q.instruction.text)]
    assert all("Make a text loud" in text and "secret" not in text for text in texts)


def test_growth_passes_a_mastered_result_on(kinds, sandbox):
    kind, base = kinds[0], task_of(kinds[0], "shout('ab')", sandbox)
    briefs = (Brief(base=base, seed=seed) for seed in range(50))
    brief = next(b for b in briefs if "size_of(x" in kind.ask_grounded(b).completion.lead)
    grown = kind.verify_proposal(kind.ask_grounded(brief).completion.read(")"), brief, sandbox)
    assert grown.program == "size_of(shout('ab'))" and kind.profile(grown, sandbox).size == 2


def test_doctests_are_the_examples_that_hold(kinds, graders):
    setup = BenchmarkSetup(EvalConfig(), "", SandboxConfig(), kinds)
    pairs, shout = load_problems("doctests", setup)
    assert pairs.question.completion.text.endswith("xs = [1, 2, 3]\nassert list(pairs(xs)) ==")
    replies = [f"{shout.question.completion.lead} {text}" for text in ("'SECRET WORDS!'", "'x'")]
    assert [shout.score(reply, graders) for reply in replies] == [True, False]


@pytest.mark.parametrize("style", STYLES)
def test_generated_tasks_have_right_labels(kinds, sandbox, style):
    for kind in kinds:
        tasks = list(islice(kind.worthwhile(kind.generated(Random(1)), sandbox), 8))
        assert labels_are_right(kind, tasks, style, sandbox)


def test_no_variant_is_held_out(kinds, sandbox):
    kind = kinds[0]
    held_out = {task.program for task in kind.held_out("heldout", sandbox)}
    calls = (Task(f"price({n})", data=task_of(kind, "price(1)", sandbox).data) for n in range(9))
    others = {other.program for call in calls for other in kind.vary(call, 24, sandbox)}
    assert any("price" in call for call in held_out) and others and not others & held_out


@pytest.mark.parametrize("kernel", [True, False])
def test_a_package_can_write_no_file_and_open_no_socket(site, kernel):
    reaching = ("open(TARGET, 'w')", "import socket; socket.create_connection(('127.0.0.1', PORT))")
    with closing(Sandbox(workers=1, kernel=kernel)) as sandbox:
        for statement in reaching:
            with pytest.raises(UserError, match=r"fails to import.*PermissionError"):
                kinds_for(site(statement), sandbox)
        package = find_package(site(TEXTKIT))
        outcomes = package.evaluate(["save('a')", "ping(1)", "shout('a')"], sandbox)
    assert outcomes[1].needs and outcomes[2].text == "'A!'" and not site.was_reached()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "there is no package no_such_kit"),
        ("import no_such_dependency", "fails to import.*no_such_dependency"),
        ("raise SystemExit", "fails to import"),
        ("VALUE = 3", "nothing callable"),
        ("import time\ndef now(n): return time.time()", "nothing callable.*now needs the clock"),
    ],
)
def test_an_unusable_package_is_refused_before_the_model_loads(site, tmp_path, source, message):
    name = site(source) if source else "no_such_kit"
    overrides = ["experiment=library", f"selfplay.library={name}", "model.path=no/model"]
    with pytest.raises(UserError, match=message):
        azr.train([*overrides, f"run.dir={tmp_path / 'run'}"])
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "keys", [["experiment=library"], ["experiment=smoke", "selfplay.library=json"]]
)
def test_the_package_and_its_kinds_need_each_other(keys):
    with pytest.raises(UserError, match=r"selfplay\.library"):
        azr.train(keys)


def test_a_package_is_found_by_the_name_that_installs_it():
    assert find_package("hydra-core").name == "hydra"


@pytest.mark.slow
def test_a_run_says_what_it_covered_and_its_tasks_can_be_scored_and_checked(site, tmp_path):
    name = site("def shout(text):\n    return text.upper()\nimport time\ndef age(n): time.time()")
    overrides = ["experiment=library", f"selfplay.library={name}", f"model.path={SMOKE_MODEL}"]
    overrides += ["run.steps=1", "eval.limit=4", "selfplay.max_seeds=8", "selfplay.solver.tasks=4"]
    overrides += ["eval.benchmarks=[heldout,doctests]", "selfplay.proposer.prompts=2"]
    result = azr.train([*overrides, f"run.dir={tmp_path}"])
    topics = json.loads((tmp_path / "topics.json").read_text())
    assert topics["topics"]["shout"]["tasks"] >= 8 and topics["left_out"] == {
        "age": "needs the clock"
    }
    assert "Of 1 topics, the tasks cover 1, and 0 are learned. 1 more" in result.summary
    scoring = [f"model.path={tmp_path}", "limit=4", f"output={tmp_path / 'scores'}"]
    assert azr.evaluate(scoring).results["heldout"]["kinds"].keys() == {*LIBRARY_KINDS}
    assert main(["check", str(tmp_path / "buffers/library_call.jsonl")]) == 0
