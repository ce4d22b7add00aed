"""The paged runner's own cases. test_torch_sampler.py has those that all runners share."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr.config.schema import SamplerConfig
from azr.sampler.paged.pages import PAGE, Pages
from azr.sampler.scheduler import Scheduler
from azr.sampler.torch_engine import TorchEngine
from azr.types import Request
from tests.helpers import sample
from tests.tiny import chosen, plain_logprobs, tiny_policy

LONG = [Request(tuple(range(n, 40)), 3, 100, n, 0.7) for n in (1, 30)]


def endless(architecture="llama", kernels="reference", **settings):
    policy, plain = tiny_policy(architecture, kernels=kernels, **settings)
    policy.vocabulary = replace(policy.vocabulary, end_tokens=frozenset())
    return policy, plain


def test_rows_that_pause_for_room_give_the_replies_of_the_other_runner():
    def replies(kernels, cache_tokens):
        engine = TorchEngine(
            endless("mistral", kernels)[0], SamplerConfig(cache_tokens=cache_tokens)
        )
        engine.add(list(enumerate(LONG)))
        finished, rows = {}, []
        while engine.busy:
            finished.update(engine.step())
            rows.append(len(engine._runner.rows))
        return [reply for number in (0, 1) for reply in finished[number]], rows

    (paged, rows), (stepwise, _) = replies("reference", 480), replies("plain", 10_000)
    assert rows[0] == 6 and 0 < rows[4] < 6  # all have 100 tokens to draw, so some have paused
    for one, other in zip(paged, stepwise, strict=True):
        assert one.tokens == other.tokens
        assert one.logprobs == pytest.approx(other.logprobs, abs=2e-4)


def test_generation_survives_an_update():
    (policy, old), (_, new) = (endless(initializer_range=r) for r in (0.2, 0.3))
    engine, request = TorchEngine(policy, SamplerConfig()), replace(LONG[0], max_tokens=PAGE + 5)
    engine.add([(0, request)])
    assert engine.step() == []
    engine.begin_update()
    engine.receive({"tensors": {name: p.detach() for name, p in new.named_parameters()}})
    engine.end_update(7)
    ((_, replies),) = engine.step()
    for reply in replies:
        before, after = (
            chosen(plain_logprobs(model, request.prompt, reply.tokens, 0.7), reply.tokens).tolist()
            for model in (old, new)
        )
        assert reply.logprobs == pytest.approx(before[:PAGE] + after[PAGE:], abs=2e-4)
        assert reply.versions == (0,) * PAGE + (7,) * 5


def test_long_limits_do_not_keep_rows_out_and_a_prompt_is_stored_once():
    engine = TorchEngine(endless()[0], SamplerConfig())
    engine.add([(n, Request((n + 1,) * 97, 8, 1900, n)) for n in range(32)])
    engine.step()
    assert len(engine._runner.rows) == 256
    assert engine._runner._pages.used == 32 * 96 // PAGE + 256


def test_a_request_larger_than_the_cache_still_runs():
    policy, _ = endless()
    ((reply,),) = sample(
        TorchEngine(policy, SamplerConfig(cache_tokens=1)),
        [replace(LONG[0], samples=1, max_tokens=20)],
    )
    assert len(reply.tokens) == 20


class Ledger:
    """A runner without a model, which writes each token's text into its cell."""

    def __init__(self, cache_tokens):
        self.pages, self.cells = Pages(cache_tokens), {}
        self.overflow, self.release = self.pages.overflow, self.pages.release

    @property
    def rows(self):
        return list(self.pages.holdings)

    def admit(self, groups):
        admitted, unfilled = self.pages.admit(groups)
        for text, cells in unfilled:
            lengths = range(len(text) - len(cells) + 1, len(text) + 1)
            self.cells |= {cell: text[:n] for cell, n in zip(cells, lengths, strict=True)}
        return admitted

    def run(self):
        self.pages.add_a_page_to_each()
        for row, holding in self.pages.holdings.items():
            for _ in range(min(PAGE, row.tokens_left)):
                (cell,) = holding.cells(len(row.text) - 1, len(row.text))
                self.cells[cell] = row.text
                row.sample.tokens.append(row.random.randrange(3))
        for row, holding in self.pages.holdings.items():
            stored = [self.cells[cell] for cell in holding.cells(0, len(row.text) - 1)]
            assert stored == [row.text[:n] for n in range(1, len(row.text))]


@given(
    st.lists(
        st.tuples(st.sampled_from([1, 2, 17, 40]), st.integers(1, 3), st.integers(1, 110)),
        max_size=4,
    ),
    st.sampled_from([1, 200, 400]),
)
def test_every_row_finds_its_own_text_in_its_pages_and_all_pages_come_back(sizes, cache_tokens):
    ledger = Ledger(cache_tokens)
    scheduler = Scheduler(ledger, max_rows=5, overlap=False)
    scheduler.add([(n, Request((7,) * p, s, t, n)) for n, (p, s, t) in enumerate(sizes)])
    while scheduler.has_work:
        scheduler.schedule()
        ledger.run()
        assert len(ledger.rows) <= 5
        assert (
            ledger.pages.used * PAGE <= cache_tokens or len(ledger.rows) == 1 or cache_tokens == 1
        )
        ledger.release([row for row in ledger.rows if not row.tokens_left])
    assert ledger.pages.used == 0
