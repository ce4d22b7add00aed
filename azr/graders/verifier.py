"""Starting the sandbox that a config describes."""

from collections.abc import Callable

from azr.config.schema import SandboxConfig
from azr.errors import UserError
from azr.types import Progress
from azr_sandbox import Limits, RemoteSandbox, Sandbox
from azr_sandbox.pool import describe_missing
from azr_sandbox.rows import Verifier


def start_verifier(
    config: SandboxConfig,
    progress: Progress | None = None,
    start: Callable[..., Verifier] | None = None,
) -> Verifier:
    """Start the sandbox, or connect to its services. `start` takes the place of `Sandbox`."""
    limits = Limits(config.cpu_seconds, config.memory_mb)
    verifier: Verifier
    if config.urls:
        try:
            verifier = RemoteSandbox(
                config.urls, limits=limits, outage_seconds=config.outage_seconds
            )
        except ValueError as error:
            raise UserError(f"sandbox.urls: {error}") from None
    else:
        verifier = (start or Sandbox)(workers=config.workers, limits=limits, kernel=config.kernel)
    gap = describe_missing(verifier.layers)
    if gap and config.strict:
        verifier.close()
        raise UserError(
            f"{gap} Use a host or a service where it does, or set sandbox.strict=false."
        )
    if gap and progress:
        progress.warn(
            f"{gap} Only the sandbox's portable floor does; sandbox.strict=true refuses that."
        )
    return verifier
