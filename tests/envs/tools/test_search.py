import json
from itertools import product
from random import Random
from statistics import fmean

import pytest
import requests

import azr
from azr.config.schema import SearchConfig
from azr.envs.tools.retriever import Index
from azr.envs.tools.search import Search, passages
from tests.envs.tools.serving import retriever
from tests.helpers import SMOKE_MODEL, read_rows, write_rows

CORPUS = [
    {"id": "3", "title": "Oslo", "text": "Oslo is the capital of Norway."},
    {"id": "17", "contents": '"Lima"\nLima is the capital of Peru.'},
]


def test_the_service_speaks_the_protocol_and_the_tool_reads_it(tmp_path):
    with retriever(write_rows(tmp_path / "corpus.jsonl", CORPUS)) as url:
        body = {"queries": ["capital of Peru", "NORWAY?", "zzz"], "topk": 1, "return_scores": True}
        (peru,), (norway,), (unknown,) = requests.post(url, json=body, timeout=30).json()["result"]
        assert peru["document"] == CORPUS[1] and peru["score"] > 0 == unknown["score"]
        assert norway["document"]["contents"] == '"Oslo"\nOslo is the capital of Norway.'
        assert requests.post(url, json={"queries": "x"}, timeout=30).status_code == 422
        assert Search(SearchConfig(url)).call("Peru") == (
            'Doc 1(Title: "Lima") Lima is the capital of Peru.\n'
            'Doc 2(Title: "Oslo") Oslo is the capital of Norway.\n'
        )
        with pytest.raises(ValueError, match="status 404"):
            Search(SearchConfig(f"{url}/nowhere")).call("Peru")


def test_the_service_refuses_what_is_past_its_limits_and_takes_half_an_emoji(tmp_path):
    corpus = [{"text": f"word{number} \ud83d"} for number in range(200)]
    with retriever(write_rows(tmp_path / "corpus.jsonl", corpus)) as url:

        def post(body):
            headers = {"Content-Type": "application/json"}
            return requests.post(url, data=json.dumps(body), headers=headers, timeout=30)

        assert post({"queries": ["a"] * 2000, "topk": 1000}).status_code == 413
        assert post({"queries": ["a" * 1_000_000] * 17}).status_code == 413
        assert post({"queries": ["a"], "topk": float("nan")}).status_code == 422
        assert post({"queries": ["word7 \ud83d"]}).json()["result"][0][0]["id"] == "7"


@pytest.mark.parametrize(("query", "row"), [("首都是北京吗", 1), ("Zu\u0308rich", 2), ("हिन्दी", 3)])
def test_text_in_other_scripts_is_found(tmp_path, query, row):
    texts = ["हद न", "中国的首都是北京。", "Zürich liegt am See.", "वह हिन्दी बोलती है"]
    index = Index(str(write_rows(tmp_path / "corpus.jsonl", [{"text": text} for text in texts])))
    ((hit,),) = index.retrieve([query], 1, return_scores=True)["result"]
    assert hit["document"]["id"] == str(row) and hit["score"] > 0


@pytest.mark.parametrize(
    "reply", [None, {}, {"result": []}, {"result": [[]]}, {"result": [[{"document": {}}]]}]
)
def test_an_empty_or_malformed_reply_is_an_error(reply):
    with pytest.raises(ValueError, match="retriever"):
        passages(reply)


def lookup_run(folder, *overrides):
    """Each key's letter is random, and no key comes twice. Half of the warm-up searches."""
    random = Random(0)
    keys = [" ".join(digits) for digits in product("1234", repeat=5)]
    random.shuffle(keys)
    letters = {key: random.choice("abcd") for key in keys}
    corpus = [{"contents": f"{key.replace(' ', '')}\n{letters[key]}"} for key in keys]
    rows = [
        {
            "prompt": [{"role": "user", "content": f"<search> {key}"}],
            "answer": letters[key],
            "solution": f"<search>{key.replace(' ', '')}</search>" * (number % 2)
            + f"<answer> {letters[key]}</answer>",
        }
        for number, key in enumerate(keys)
    ]
    run = azr.train(
        [
            *(
                "experiment=search",
                "prompt.style=plain",
                "eval.benchmarks=[]",
                "dataset.grader=exact",
            ),
            f"model.path={SMOKE_MODEL}",
            f"supervised.path={write_rows(folder / 'shown.jsonl', rows[:800])}",
            f"dataset.path={write_rows(folder / 'asked.jsonl', rows[800:])}",
            f"tools.search.corpus={write_rows(folder / 'corpus.jsonl', corpus)}",
            *("model.precision=float32", "run.checkpoint_every=0", f"run.dir={folder / 'run'}"),
            *overrides,
        ]
    )
    return read_rows(run.run_dir / "metrics.jsonl")


@pytest.mark.slow
@pytest.mark.nightly
def test_reward_rises_where_only_a_search_can_tell(tmp_path):
    sizes = ["supervised.prompts=12", "mix.warmup_steps=120", "dataset.max_tokens=32"]
    lookup_run(tmp_path, *sizes, "run.steps=120", "learner.lr=1.5e-3")
    steps = lookup_run(tmp_path, *sizes, "run.steps=145", "learner.lr=3e-4", "dataset.samples=6")
    rewards = [row["dataset/reward"] for row in steps[121:]]
    assert fmean(rewards[-6:]) > max(0.8, fmean(rewards[:3]) + 0.1), rewards
    samples = [s for file in tmp_path.glob("run/samples/*") for s in read_rows(file)]
    guesses = [s["correct"] for s in samples if len(s.get("turns", ())) == 1]
    assert fmean(guesses) < 0.5
    # A retriever that is down stops the run, and no episode is scored for it.
    down = ["tools.search.corpus=null", "tools.search.url=http://127.0.0.1:1", "tools.retries=1"]
    with pytest.raises(azr.RunError, match="does not answer"):
        lookup_run(tmp_path, *sizes, "run.steps=146", *down)
    assert read_rows(tmp_path / "run/metrics.jsonl") == steps
