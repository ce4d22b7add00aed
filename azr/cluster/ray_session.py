"""Connecting to Ray, or starting one that stays on loopback and tells no one about this host."""

import logging
import os
import socket
import sys
from collections.abc import Collection
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

from azr.config.schema import ClusterConfig
from azr.errors import UserError

LOOPBACK_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"
# Despite its name, this gives Ray 127.0.0.1 as this machine's address.
_RAY_ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_GROUPS_ON_LOOPBACK = {
    "GLOO_SOCKET_IFNAME": LOOPBACK_INTERFACE,
    "NCCL_SOCKET_IFNAME": LOOPBACK_INTERFACE,
}
# Environment variables to pass on, since a cluster's workers were started from other shells.
_FORWARDED = ("HF_", "VLLM_", "NCCL_", "GLOO_", "TORCH", "PYTORCH_", "PYTHONPATH", "DO_NOT_TRACK")


def import_ray(loopback: bool) -> Any:
    """Set Ray's environment variables, which it reads on import, and then import it."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if loopback:
        os.environ.update(_RAY_ON_LOOPBACK | _GROUPS_ON_LOOPBACK)
    import ray

    return ray


def without_dashboard() -> Any:
    """Return a context in which Ray cannot start its dashboard process.

    Even when told not to, Ray starts that process, and it queries cloud metadata addresses.
    """
    return patch("ray._private.node.Node.start_api_server")


def connect(config: ClusterConfig, stack: ExitStack) -> None:
    is_head_here = config.address is None or config.address.startswith(("127.", "localhost:"))
    if is_head_here:  # that says how to reach the head, and not where the other nodes are
        os.environ.update(_RAY_ON_LOOPBACK)
    ray = import_ray(loopback=is_head_here and config.nodes == 1)
    if ray.is_initialized():
        return
    # Ray would repeat the workers' output on stdout, where only data belongs.
    options = {"logging_level": logging.ERROR, "log_to_driver": False}
    if config.address is None:
        with without_dashboard():
            ray.init("local", include_dashboard=False, _node_ip_address="127.0.0.1", **options)
    else:
        try:
            _check_reachable(config.address)
            ray.init(config.address, **options)
        except (OSError, ValueError) as error:
            raise UserError(
                f"cluster.address={config.address}: no Ray cluster answers ({error}). "
                "Start one with `ray start --head`, or leave the key out on one machine."
            ) from None
    stack.callback(ray.shutdown)


def inherited_variables(node_addresses: Collection[str]) -> dict[str, str]:
    """Return those of this process's variables that the workers on these nodes get."""
    variables = {name: value for name, value in os.environ.items() if name.startswith(_FORWARDED)}
    if len(set(node_addresses)) > 1:  # an earlier run in this process may have left them
        return dict(variables.items() - _GROUPS_ON_LOOPBACK.items())
    return variables


def _check_reachable(address: str) -> None:
    """Raise OSError if nothing listens at the address. Ray would keep trying it for minutes."""
    if address != "auto":
        host, _, port = address.rpartition(":")
        socket.create_connection((host, int(port)), timeout=10).close()
