"""What the workers of a GPU cluster are started with, seen through a stand-in for Ray."""

import asyncio
import os
from contextlib import ExitStack
from unittest.mock import MagicMock

import pytest

from azr.cluster import ray_session
from azr.cluster.frozen import LeadingPool
from azr.cluster.workers import choose_route
from azr.config.compose import compose
from azr.config.schema import Config
from azr.sampler.pool import EnginePool
from tests.helpers import SMOKE_MODEL

ON_GPUS = ["experiment=gpu80", f"model.path={SMOKE_MODEL}", "cluster.devices_per_node=2"]
TWO_NODES = ["cluster.address=localhost:6379", "cluster.nodes=2"]
INTERFACES = ("NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME")


@pytest.fixture
def start(monkeypatch):
    """Starts a run's models. Returns the cluster's samplers, and its actors by their class."""
    monkeypatch.setattr(os, "environ", {})
    pytest.importorskip("ray")
    from azr.cluster import ray_cluster

    def run(*overrides, **of_each_node):
        config, actors = compose(Config, [*ON_GPUS, *overrides]), {}
        node = {"id": "0" * 56, "gpus": ["0", "1"], "cores": 2, "allocator": {}}
        node |= {"gpu_precision": "bfloat16", **of_each_node}
        nodes = [node | {"address": f"node-{n}"} for n in range(config.cluster.nodes)]

        def remote(kind):
            actors.setdefault(kind.__name__, []).append(actor := MagicMock())
            return actor

        ray = MagicMock(remote=remote, wait=lambda calls: (calls, []), get=lambda _: "bfloat16")
        monkeypatch.setattr("ray.is_initialized", lambda: True)
        monkeypatch.setattr(ray_cluster, "ray", ray)
        monkeypatch.setattr(ray_cluster, "strategies", MagicMock())
        monkeypatch.setattr(ray_cluster.RayCluster, "_reserve", lambda _: [MagicMock()])
        monkeypatch.setattr(ray_cluster.RayCluster, "_inspect", lambda _: nodes)
        ray_session.connect(config.cluster, ExitStack())
        cluster = ray_cluster.RayCluster(config, ExitStack(), is_restart=False)
        policy = cluster.start_workers(config)
        proposer = config.for_proposer and cluster.start_sampler(config.for_proposer)
        return policy, proposer, actors

    return run


def variables(actor):
    return actor.options.call_args.kwargs["runtime_env"]["env_vars"]


def engine_options(actors):
    starts = (actor.options().remote().start.remote for actor in actors["EngineActor"])
    return [start.call_args.args[1] for start in starts]


def interfaces(actors):
    workers = [*actors["LearnerActor"], *actors["EngineActor"]]
    return {tuple(map(variables(worker).get, INTERFACES)) for worker in workers}


def test_only_a_run_on_one_machine_stays_on_loopback(start):
    assert interfaces(start(*TWO_NODES)[2]) == {(None, None)}
    assert interfaces(start()[2]) == {(ray_session.LOOPBACK_INTERFACE,) * 2}
    assert interfaces(start(*TWO_NODES)[2]) == {(None, None)}  # whatever that run left behind
    os.environ["NCCL_SOCKET_IFNAME"] = "ib0"
    assert interfaces(start(*TWO_NODES)[2]) == {("ib0", None)}


@pytest.mark.parametrize("name", ["PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"])
def test_a_learner_that_lends_its_memory_has_no_expandable_segments(start, name):
    def settings(*overrides, **node):
        return {variables(a).get(name) for a in start(*overrides, **node)[2]["LearnerActor"]}

    asked, safe = (f"max_split_size_mb:512,expandable_segments:{on}" for on in (True, False))
    assert settings(allocator={name: asked}) == {safe}  # from the shell that started the node
    os.environ[name] = asked
    assert settings() == {safe}
    assert settings("cluster.transfer=files") == {asked}


def test_in_float32_a_gpus_vllm_gets_merged_weights(start):
    lora = "learner.lora.rank=8"
    assert start(lora)[0].learner.route == "adapter"
    assert start(lora, gpu_precision="float32")[0].learner.route == "ipc"
    one = compose(Config, [*ON_GPUS, lora, "cluster.devices_per_node=1", "model.precision=float32"])
    assert [choose_route(one, on_gpus) for on_gpus in (True, False)] == ["memory", "adapter"]


def test_a_frozen_proposer_follows_the_policy_to_sleep_or_shares_its_engines(start):
    policy, proposer, actors = start("recipe=imitation")
    assert policy.sampler.followers == [proposer]
    found = [(o.sleeps, o.keeps_weights, o.engines) for o in engine_options(actors)]
    assert found == [(True, False, 2)] * 2 + [(True, True, 2)] * 2
    actors = start("recipe=imitation", "learner.lora.rank=8")[2]
    assert [options.engines for options in engine_options(actors)] == [1, 1]


def test_a_follower_sleeps_and_wakes_with_its_leader_and_gets_no_weights():
    class Handle:
        def __init__(self):
            self.engine = MagicMock()

        async def run(self, work):
            work(self.engine)

    leader, follower = LeadingPool([Handle()]), Handle()
    leader.followers.append(EnginePool([follower]))

    async def cycle():
        await leader.sleep()
        await leader.begin_update()
        await leader.receive({})
        await leader.end_update(3)

    asyncio.run(cycle())
    assert [call[0] for call in follower.engine.mock_calls] == [
        "sleep",
        "begin_update",
        "end_update",
    ]
