"""Which vLLM engines a run has, and which of them sleep. The memory estimate goes by it too."""

from azr.cluster.devices import DevicePlan
from azr.config.schema import Config, is_url


def sends_adapter(config: Config, takes_adapter: bool, on_gpus: bool) -> bool:
    """Whether vLLM gets the LoRA adapter, and not merged weights. Resolve the precision first."""
    has_kernels = not on_gpus or config.model.precision != "float32"  # vLLM's take only 16 bits
    has_adapter = config.sampler.name == "vllm" and config.learner.lora.rank > 0
    return has_adapter and takes_adapter and has_kernels


def engine_count(config: Config, runs_adapter: bool) -> int:
    """The number of engines on a device that samples: the policy's, and perhaps the proposer's.

    Under its adapter, the policy's engine has the very weights of a frozen proposer.
    """
    proposer = config.selfplay.proposer
    if config.for_proposer is None or is_url(proposer.model):
        return 1
    return 1 if runs_adapter and proposer.model == "frozen" and not proposer.train else 2


def sleeps(config: Config, is_proposers: bool = False) -> bool:
    """Whether an engine gives its memory to the learner for each update."""
    if is_proposers and not config.cluster.uses_ray:
        return False  # a process has one pool of memory that can sleep, and the policy has it
    takes_turns = DevicePlan.of(config).is_shared and not config.algorithm.staleness
    return takes_turns and config.sampler.sleep
