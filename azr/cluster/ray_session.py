"""Connecting to Ray, or starting one that stays on loopback and tells no one about this host."""

import logging
import os
import socket
import sys
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

from azr.config.schema import ClusterConfig
from azr.errors import UserError

LOOPBACK_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"
_LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this gives Ray 127.0.0.1
    "GLOO_SOCKET_IFNAME": LOOPBACK_INTERFACE,
    "NCCL_SOCKET_IFNAME": LOOPBACK_INTERFACE,
}


def import_ray(loopback: bool) -> Any:
    """Set Ray's environment variables, which it reads on import, and then import it."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if loopback:
        os.environ.update(_LOOPBACK)
    import ray

    return ray


def without_dashboard() -> Any:
    """Return a context in which Ray cannot start its dashboard process.

    Even when told not to, Ray starts that process, and it queries cloud metadata addresses.
    """
    return patch("ray._private.node.Node.start_api_server")


def connect(config: ClusterConfig, stack: ExitStack) -> None:
    is_local = config.address is None or config.address.startswith(("127.", "localhost:"))
    ray = import_ray(loopback=is_local)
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


def _check_reachable(address: str) -> None:
    """Raise OSError if nothing listens at the address. Ray would keep trying it for minutes."""
    if address != "auto":
        host, _, port = address.rpartition(":")
        socket.create_connection((host, int(port)), timeout=10).close()
