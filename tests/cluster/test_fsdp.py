"""Two FSDP2 ranks against one process, in float32."""

from dataclasses import replace

import pytest
import torch
import torch.distributed as dist
from torch.multiprocessing import spawn

from azr.config.schema import AlgorithmConfig, KlConfig, LoraConfig, ModelConfig
from azr.learner.learner import Learner
from azr.learner.parallel import ParallelContext
from azr.model.hardware import choose_kernels, group_backend
from azr.model.lora import merged_weights
from azr.model.policy import Policy
from azr.types import Episode
from tests.learner.batches import config_for, gradient_of_update, plain_gradient, uneven_batch
from tests.tiny import tiny_folder, tiny_policy

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

# An architecture, the learner's settings, and how many of the batch's episodes it takes.
CASES = {
    "uneven rows": ("llama", {"micro_batch_tokens": 40}, 99),
    "fewer rows than ranks": ("qwen3", {}, 1),
    "checkpointing and offload": (
        "llama",
        {"activation_checkpointing": True, "cpu_offload": True},
        99,
    ),
    "a plain model": ("gpt2", {}, 99),
    "ulysses": ("qwen3", {"sequence_parallel": 2, "micro_batch_tokens": 21}, 99),
    "ulysses with one KV head": (
        "qwen2",
        {"sequence_parallel": 2, "activation_checkpointing": True},
        99,
    ),
    "a hybrid": ("lfm2", {"micro_batch_tokens": 150}, 99),
    "one call a layer": ("gemma4_text", {"activation_checkpointing": True}, 99),
    "one call a layer, with fewer rows than ranks": ("llama", {}, 1),
    "one call a layer, with ulysses": ("gemma2", {"sequence_parallel": 2}, 99),
}


def policy_for(architecture, device="cpu"):
    tied = (
        {"tie_word_embeddings": True, "num_key_value_heads": 1} if architecture == "qwen2" else {}
    )
    return tiny_policy(architecture, device, vocabulary=801, **tied)


def batch_of(count):
    return [part[:count] for part in uneven_batch()]


def with_peers(folder, device, sequence_parallel=1):
    """A learner with a critic and a reference."""
    algorithm = AlgorithmConfig("gae", epochs=2, kl=KlConfig(loss_coef=0.1))
    config = config_for(algorithm, lr=0.01, micro_batch_tokens=40)
    config.model = replace(config.model, path=str(folder / "peer"), device=device)
    return Learner(
        config,
        policy_for("llama", device)[0],
        ParallelContext(dist.is_initialized(), sequence_parallel),
    )


def with_adapter(policy, ranks=None):
    policy.precision = torch.float32
    return Learner(config_for(lr=0.01, lora=LoraConfig(rank=4)), policy, ranks)


def step_and_weights(learner):
    episodes, advantages = uneven_batch()
    batch = learner.compute_logprobs(episodes)
    for sample, its in zip(batch, advantages, strict=True):
        sample.advantages = sample.returns = its[torch.tensor(sample.episode.loss_mask)]
    metrics = learner.update(batch, 1)
    return metrics, torch.cat([w.flatten().cpu() for _, w in merged_weights(learner.policy.model)])


def log_likelihoods(device, ranks=None):
    """Of labels that are each their own group. There are enough for several passes on each rank."""
    labels = [
        Episode.demonstration(one.prompt, one.tokens, str(place), weight=1.0)
        for place, one in enumerate(uneven_batch()[0])
    ]
    learner = Learner(config_for(micro_batch_tokens=40), policy_for("llama", device)[0], ranks)
    learner.update(learner.compute_logprobs(labels), 1)
    found = learner.likelihoods()
    return torch.tensor([found[label.group] for label in labels]).clamp(min=1e-30).log()


def mixed_precision_gradients(device):
    """In float32 and bfloat16, with frozen weights beside an adapter."""
    gradients = []
    for precision in (torch.float32, torch.bfloat16):
        policy = replace(policy_for("llama", device)[0], precision=precision)
        config = config_for(lora=LoraConfig(rank=4), activation_checkpointing=True)
        gradients.append(
            gradient_of_update(Learner(config, policy, ParallelContext(True)), *batch_of(99)).cpu()
        )
    return gradients


def rank_main(rank, folder, device):
    if device == "cuda":
        torch.cuda.set_device(rank)
    backend = group_backend(torch.device(device))
    dist.init_process_group(backend, f"file://{folder}/store", rank=rank, world_size=2)
    results = {}
    for name, (architecture, settings, count) in CASES.items():
        ranks = ParallelContext(True, settings.get("sequence_parallel", 1))
        policy = policy_for(architecture, device)[0]
        if name.startswith("one call"):
            policy.kernels = choose_kernels(
                "auto" if device == "cuda" else "reference", policy.device
            )
        learner = Learner(config_for(**{"micro_batch_tokens": 256} | settings), policy, ranks)
        results[name] = gradient_of_update(learner, *batch_of(count)).cpu()
    policy = Policy.load(
        ModelConfig(str(folder / "experts"), device=device), with_weights=rank == 0
    )
    assert all(parameter.is_meta == (rank > 0) for parameter in policy.model.parameters())
    results["experts"] = step_and_weights(with_adapter(policy, ParallelContext(True)))
    results["mixed precision"] = mixed_precision_gradients(device)
    for width in (2, 1):
        results[f"likelihoods {width}"] = log_likelihoods(device, ParallelContext(True, width))
        learner = with_peers(folder, device, width)
        learner.load(folder / "from one")
        results[f"resumed at width {width}"] = step_and_weights(learner)
    learner.save(folder / "from two")
    results["one more"] = step_and_weights(learner)
    if rank == 0:
        torch.save(results, folder / "results")
    dist.destroy_process_group()


TWO_GPUS = [
    pytest.mark.gpu,
    pytest.mark.skipif(torch.cuda.device_count() < 2, reason="fewer than 2 CUDA devices"),
]


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=TWO_GPUS)])
def two_ranks(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    tiny_folder(folder / "peer", vocabulary=801, initializer_range=0.1)
    tiny_folder(folder / "experts", "mixtral", tie_word_embeddings=True)
    alone = with_peers(folder, "cpu")
    step_and_weights(alone)
    for name in ("from one", "from two"):
        (folder / name).mkdir()
    alone.save(folder / "from one")
    spawn(rank_main, (folder, request.param), nprocs=2)
    return folder, torch.load(folder / "results"), step_and_weights(alone)


@pytest.mark.parametrize("case", CASES)
def test_the_gradient_is_that_of_one_process(two_ranks, case):
    architecture, _, count = CASES[case]
    expected = plain_gradient(policy_for(architecture)[1], *batch_of(count), 0.001)
    assert (two_ranks[1][case] - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize("width", [1, 2])
def test_the_likelihoods_are_those_of_one_process(two_ranks, width):
    assert torch.allclose(two_ranks[1][f"likelihoods {width}"], log_likelihoods("cpu"), atol=1e-3)


def test_mixed_precision_gives_nearly_the_same_gradient(two_ranks):
    exact, mixed = two_ranks[1]["mixed precision"]
    assert mixed.dtype == torch.float32 and 0 < (mixed - exact).norm() < 0.2 * exact.norm()


def assert_same_step(ours, theirs):
    def comparable(metrics):  # each rank computes a shared prompt again
        return {name: value for name, value in metrics.items() if "computed" not in name}

    assert comparable(ours[0]) == pytest.approx(comparable(theirs[0]), rel=1e-3, abs=1e-5)
    assert torch.allclose(ours[1], theirs[1], atol=1e-4)


@pytest.mark.parametrize("width", [1, 2])
def test_a_checkpoint_of_one_rank_resumes_on_two(two_ranks, width):
    _, results, expected = two_ranks
    assert_same_step(results[f"resumed at width {width}"], expected)


def test_only_the_first_rank_reads_the_weights_and_sharded_experts_merge(two_ranks):
    folder, results, _ = two_ranks
    alone = with_adapter(Policy.load(ModelConfig(str(folder / "experts"), device="cpu")))
    assert_same_step(results["experts"], step_and_weights(alone))


def test_a_checkpoint_of_two_ranks_resumes_on_one(two_ranks):
    folder, results, _ = two_ranks
    alone = with_peers(folder, "cpu")
    alone.load(folder / "from two")
    assert_same_step(step_and_weights(alone), results["one more"])
