"""Placing the sampler, the learner and the sandbox on Ray. Connect before importing it."""

import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.util import scheduling_strategies as strategies

from azr.cluster.devices import DevicePlan
from azr.cluster.engines import engine_count, sleeps
from azr.cluster.frozen import LeadingPool, WithoutAdapter
from azr.cluster.learner_worker import LearnerWorker
from azr.cluster.ray_actors import (
    EngineActor,
    LearnerActor,
    Node,
    RayEngine,
    RayRanks,
    RaySandboxes,
    SandboxActor,
    plain_errors,
)
from azr.cluster.ray_session import inherited_variables
from azr.cluster.workers import LearnerGroup, Workers, choose_route, engine_options
from azr.config.schema import ClusterConfig, Config
from azr.errors import RunError, UserError
from azr.plugins import with_absolute_file
from azr.sampler.allocator import allocator_for_ipc
from azr.sampler.pool import EnginePool
from azr.sampler.vllm_engine import VllmEngine
from azr.types import Sampler

_PLACEMENT_SECONDS = 60
_SANDBOX_CALLS = 256  # the most concurrent calls to one sandbox actor


class RayCluster:
    """Reserves a run's nodes, and starts its actors on them.

    It fails at once if there are too few nodes, except after a restart, when a lost one may return.
    """

    def __init__(self, config: Config, stack: ExitStack, is_restart: bool) -> None:
        self._timeout = config.cluster.timeout_seconds
        if is_restart:
            _wait_for_nodes(config.cluster)
        self._config, self._stack = _with_absolute_paths(config), stack
        self._plan = DevicePlan.of(config)
        device = config.model.device
        self._on_gpus = device == "cuda" or (device == "auto" and "GPU" in ray.cluster_resources())
        self._holders = self._reserve()
        self._nodes = self._inspect()
        self._policy: LeadingPool | None = None
        self._policy_route = ""

    def start_sandboxes(self, **options: Any) -> RaySandboxes:
        actors = [self._actor(SandboxActor, node, {}, _SANDBOX_CALLS) for node in self._nodes]
        return RaySandboxes(actors, options, self._timeout)

    def start_workers(self, config: Config) -> Workers:
        """Start the learner and then the engines, since vLLM measures free memory as it starts."""
        config, plan = _with_absolute_paths(config), self._plan
        if self._on_gpus and config.model.precision == "auto":
            is_any_old = any(node["gpu_precision"] == "float32" for node in self._nodes)
            config = _in_precision(config, "float32") if is_any_old else config
        route = choose_route(config, self._on_gpus)
        rendezvous = self._rendezvous_address()
        ranks = [
            self._actor(LearnerActor, *self._place([device], whole_node=True), lends=route == "ipc")
            for device in plan.learners
        ]
        with plain_errors("A learner rank"):
            _wait_for(
                [
                    actor.start.remote(config, route, n, len(ranks), n % plan.per_node, rendezvous)
                    for n, actor in enumerate(ranks)
                ]
            )
            # `model.precision=auto` is decided by timing, so the engines take the learner's choice.
            precision = ray.get(ranks[0].run.remote(_precision_of))
        config = _in_precision(config, precision)
        engines = self._start_engines(config, route)
        if route == "nccl":
            with plain_errors("A sampling engine"):
                self._open_channel(ranks[0], engines)
        pool = LeadingPool([RayEngine(engine, self._timeout) for engine in engines])
        if self._policy is None:
            self._policy, self._policy_route = pool, route
        return Workers(pool, LearnerGroup(config, RayRanks(ranks, self._timeout), route))

    def start_sampler(self, config: Config) -> Sampler:
        assert self._policy
        if engine_count(config, self._policy_route == "adapter") == 1:
            return WithoutAdapter(self._policy)
        engines = self._start_engines(_with_absolute_paths(config), None)
        pool = EnginePool([RayEngine(engine, self._timeout) for engine in engines])
        if config.sampler.name == "vllm" and sleeps(config, is_proposers=True):
            self._policy.followers.append(pool)
        return pool

    def _start_engines(self, config: Config, route: str | None) -> list[Any]:
        options = engine_options(config, route, is_proposers=self._policy is not None)
        engines = [self._actor(EngineActor, *self._place(d)) for d in self._plan.replicas]
        with plain_errors("A sampling engine"):
            _wait_for([engine.start.remote(config, options) for engine in engines])
        return engines

    def _open_channel(self, first_rank: Any, engines: Sequence[Any]) -> None:
        """Join the first learner rank and every vLLM worker in one NCCL group."""
        width = self._config.sampler.tensor_parallel
        address, port = self._rendezvous_address()
        group = {
            "master_address": address,
            "master_port": port,
            "world_size": 1 + width * len(engines),
        }
        joining = [
            engine.run.remote(
                partial(VllmEngine.connect, init_info=group | {"rank_offset": 1 + width * number})
            )
            for number, engine in enumerate(engines)
        ]
        _wait_for([first_rank.run.remote(lambda worker: worker.sender.connect(group)), *joining])

    def _reserve(self) -> list[Any]:
        cluster = self._config.cluster
        gpus = cluster.devices_per_node if self._on_gpus else 0
        offers = [node["Resources"].get("GPU", 0) for node in ray.nodes() if node["Alive"]]
        need = f"The run needs {cluster.nodes} node(s)" + (
            f" with {gpus} GPU(s) each" if gpus else ""
        )
        if sum(offer >= gpus for offer in offers) < cluster.nodes:
            raise UserError(
                f"{need}, but Ray has {len(offers)}, with {', '.join(f'{n:g}' for n in offers)} "
                "GPU(s). Lower cluster.nodes or cluster.devices_per_node."
            )
        bundle = {"GPU": gpus} if gpus else {"CPU": 0.01}
        group = ray.util.placement_group([bundle] * cluster.nodes, "STRICT_SPREAD")
        self._stack.callback(ray.util.remove_placement_group, group)
        if not group.wait(_PLACEMENT_SECONDS):
            raise UserError(f"{need}, but other jobs hold them. `ray status` shows what is free.")
        return [
            ray.remote(Node)
            .options(
                num_cpus=0,
                num_gpus=gpus,
                scheduling_strategy=strategies.PlacementGroupSchedulingStrategy(group, number),
            )
            .remote()
            for number in range(cluster.nodes)
        ]

    def _inspect(self) -> list[dict[str, Any]]:
        """Describe each node, and check that it sees the run folder and the model.

        A new temporary file tells the run folder apart from another folder of the same name.
        """
        folder, model = self._config.run.path, Path(self._config.model.path)
        with (
            tempfile.NamedTemporaryFile(dir=folder, prefix=".seen-") as mark,
            plain_errors("A node"),
        ):
            paths = [Path(mark.name), *([model] if model.is_dir() else [])]
            nodes = ray.get([holder.describe.remote(paths) for holder in self._holders])
        for node in nodes:
            for path in node["unseen"]:
                key = f"model.path={model}" if path == model else f"run.dir={folder}"
                raise UserError(
                    f"The node at {node['address']} cannot see {key}. "
                    "Choose a folder on a file system that all nodes share."
                )
        return nodes

    def _rendezvous_address(self) -> tuple[str, int]:
        return self._nodes[0]["address"], ray.get(self._holders[0].free_port.remote())

    def _place(
        self, devices: Sequence[int], whole_node: bool = False
    ) -> tuple[Any, dict[str, str]]:
        """Return the devices' node, and the environment variables for an actor that uses them.

        With `whole_node`, the actor sees all of the run's GPUs on that node.
        """
        per_node = self._plan.per_node
        node = self._nodes[devices[0] // per_node]
        gpus = node["gpus"]
        if gpus and not whole_node:
            gpus = [gpus[device % per_node] for device in devices]
        threads = os.environ.get("OMP_NUM_THREADS") or max(1, node["cores"] // per_node)
        return node, {"CUDA_VISIBLE_DEVICES": ",".join(gpus), "OMP_NUM_THREADS": str(threads)}

    def _actor(
        self,
        kind: type,
        node: Any,
        variables: dict[str, str],
        calls: int | None = None,
        lends: bool = False,
    ) -> Any:
        """Start an actor. One that `lends` lets other processes read its GPU memory."""
        variables |= inherited_variables([each["address"] for each in self._nodes])
        if lends:
            variables |= allocator_for_ipc(node["allocator"] | variables)
        variables["RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"] = "1"
        actor = (
            ray.remote(kind)
            .options(
                num_cpus=0,
                max_concurrency=calls,
                runtime_env={"env_vars": variables},
                scheduling_strategy=strategies.NodeAffinitySchedulingStrategy(node["id"], False),
            )
            .remote()
        )
        self._stack.callback(ray.kill, actor)
        return actor


def _wait_for_nodes(cluster: ClusterConfig) -> None:
    """Wait until enough nodes answer a call. Ray takes a while to notice that a node has died."""
    deadline, answer = time.monotonic() + cluster.rejoin_seconds, ray.remote(num_cpus=0)(_answer)
    while True:
        ids = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
        places = (strategies.NodeAffinitySchedulingStrategy(id, False) for id in ids)
        calls = [answer.options(scheduling_strategy=place).remote() for place in places]
        with suppress(ray.exceptions.RayError):
            if len(ray.get(calls, timeout=_PLACEMENT_SECONDS)) >= cluster.nodes:
                return
        if time.monotonic() > deadline:
            raise RunError(
                "A node was lost, and none took its place within cluster.rejoin_seconds. "
                "The same command resumes the run, with a lower cluster.nodes too."
            )
        time.sleep(1)


def _in_precision(config: Config, precision: str) -> Config:
    return replace(config, model=replace(config.model, precision=precision))


def _precision_of(worker: LearnerWorker) -> str:
    return worker.learner.policy.precision_name


def _answer() -> None:
    pass


def _wait_for(calls: list[Any]) -> None:
    """Wait for all calls.

    Raise the first failure at once, since the others may be waiting on it.
    """
    while calls:
        done, calls = ray.wait(calls)
        ray.get(done)


def _with_absolute_paths(config: Config) -> Config:
    """Make the config's local paths absolute, since workers start in another folder."""

    def absolute(path: Any) -> Any:
        return str(Path(path).resolve()) if path and Path(path).is_dir() else path

    kl = replace(config.algorithm.kl, reference=absolute(config.algorithm.kl.reference))
    return replace(
        config,
        model=replace(config.model, path=absolute(config.model.path)),
        algorithm=replace(config.algorithm, kl=kl, loss=with_absolute_file(config.algorithm.loss)),
        critic=replace(config.critic, path=absolute(config.critic.path)),
        run=replace(config.run, dir=str(config.run.path)),
    )
