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
    if config.urls and config.unconfined_scripts:
        raise UserError(
            "With sandbox.urls, each service sets its own confinement. Leave out "
            "sandbox.unconfined_scripts, and start the services with --unconfined-scripts."
        )
    if config.urls:
        try:
            verifier = RemoteSandbox(
                config.urls, limits=limits, outage_seconds=config.outage_seconds
            )
        except ValueError as error:
            raise UserError(f"sandbox.urls: {error}") from None
    else:
        verifier = (start or Sandbox)(
            workers=config.workers,
            limits=limits,
            kernel=config.kernel,
            unconfined_scripts=config.unconfined_scripts,
        )
    gap = describe_missing(verifier.layers)
    if gap and config.strict:
        verifier.close()
        raise UserError(
            f"{gap} Use a host or a service where it does, or set sandbox.strict=false."
        )
    if gap and progress:
        progress.warn(
            f"{gap} Only the sandbox's portable floor does; sandbox.strict=true refuses that."
            f"{describe_refusal(config, verifier)}"
        )
    if progress and verifier.workers < (config.workers or 0):
        progress.warn(
            f"The limit on open files leaves room for {verifier.workers} sandbox workers, not "
            f"{config.workers}. Raise it with `ulimit -n`."
        )
    return verifier


def describe_refusal(config: SandboxConfig, verifier: Verifier) -> str:
    """Return a further sentence if local workers will refuse scripts, or else nothing."""
    if verifier.layers["writes"] or config.unconfined_scripts or config.urls or not config.kernel:
        return ""
    return (
        " Code benchmarks, code rewards, reasoning-gym and the python tool run here only with "
        "sandbox.unconfined_scripts=true."
    )
