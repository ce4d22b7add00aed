"""What a checkpoint stores of a task comes back as it was."""

import json
from dataclasses import asdict, replace

from hypothesis import given
from hypothesis import strategies as st

from azr.evaluation.benchmarks.held_out import task_problem
from azr.tasks.profile import Profile, stored_profile
from azr.tasks.task import Task
from azr.types import derive_seed
from tests.helpers import kinds

texts = st.text(st.sampled_from(":/%2 \n'é\ud800") | st.characters(), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)
profiles = st.builds(Profile, texts, texts, st.integers(0, 10**9 - 1), st.booleans(), texts)


@st.composite
def tasks(draw, least_inputs=0):
    inputs = draw(st.lists(texts, min_size=least_inputs, max_size=3))
    outputs = draw(st.lists(texts, max_size=3))
    program, data = draw(texts), draw(st.dictionaries(st.text(max_size=3), values, max_size=2))
    return Task(
        program,
        tuple(inputs),
        tuple(outputs),
        message=draw(st.none() | texts),
        step=draw(st.integers(0, 10**9 - 1)),
        own_part=draw(st.none() | texts.filter(lambda part: part not in ("", program))),
        source=draw(st.none() | texts.filter(bool)),
        data=data,
    )


def through_a_file(task, kind):
    return Task.from_row(json.loads(json.dumps(task.to_row(kind))))


@given(tasks(), st.sampled_from(["sql_rows", "mine", "code_mine"]))
def test_any_task_comes_back_from_its_row(task, kind):
    read = through_a_file(task, kind)
    assert asdict(read) == asdict(task) and read.id == task.id


@given(tasks(least_inputs=1), st.sampled_from(["code_i", "code_o", "code_e", "code_f", None]))
def test_a_task_of_a_built_in_kind_or_of_none_comes_back_from_its_row(task, kind):
    read = through_a_file(task, kind)
    # Several pairs make an induction task, whose hint is at least empty.
    assert asdict(replace(read, message=read.message or task.message)) == asdict(task)
    assert read.id == task.id


@given(profiles, tasks())
def test_a_profile_comes_back_from_its_text(profile, task):
    assert Profile.from_text(json.loads(json.dumps(profile.to_text(task))), task) == profile


@given(profiles, tasks(), st.sampled_from(["program", "inputs", "message", "data"]))
def test_an_edited_task_loses_its_stored_profile(profile, task, part):
    edits = {
        "program": f"{task.program}x",
        "inputs": (*task.inputs, "1"),
        "message": f"{task.message}x",
        "data": {"edited": task.data},
    }
    assert Profile.from_text(profile.to_text(task), replace(task, **{part: edits[part]})) is None


@given(st.none() | st.integers() | texts | texts.map("2:{}".format), tasks())
def test_any_other_text_leaves_only_the_shape(text, task):
    assert stored_profile(text, task, lambda task: "shape") == Profile("shape")


def test_a_results_digest_is_the_one_that_releases_stored():
    task = Task("def f(x): return x", ("1", "2"), ("1", "2"), "A hint", data={"level": 1})
    id_then = f"{derive_seed(task.program, task.inputs, json.dumps(task.data)):014x}"
    digest_then = f"{derive_seed((task.program, *task.inputs, id_then)):014x}"
    problem = task_problem("0", "a file", kinds(["code_f"])[0], task)
    assert problem.fingerprint == {"task_digest": digest_then}
