import os

import pytest

from azr.cluster.ray_session import import_ray, without_dashboard
from tests.helpers import ROOT


@pytest.fixture(scope="module", autouse=True)
def environment():
    """For the processes that the tests start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "PYTHONPATH", os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))
        )
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        yield


@pytest.fixture(scope="module")
def two_nodes():
    """The address of a Ray cluster on loopback."""
    try:
        import_ray(loopback=True)
    except ImportError:
        pytest.skip("Ray is not installed")
    from ray.cluster_utils import Cluster

    node = {
        "num_cpus": 1,
        "num_gpus": 0,
        "object_store_memory": 100 << 20,
        "node_ip_address": "127.0.0.1",
    }
    with without_dashboard():
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        yield cluster.address
    finally:
        cluster.shutdown()
