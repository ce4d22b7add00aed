"""The keys for where the work runs: the devices, and the sandbox for programs."""

from dataclasses import dataclass

from azr.config.schema.fields import option


@dataclass
class ClusterConfig:
    """The `cluster` section: the machines and devices of a run, and how they are shared."""

    address: str | None = option(
        None,
        "The address of an existing Ray cluster to join, as `auto` or `HOST:PORT`. null runs on "
        "the local machine alone.",
    )
    nodes: int = option(
        1, "The number of machines to use. More than one needs `cluster.address`.", at_least=1
    )
    devices_per_node: int = option(
        1,
        "The number of GPUs to use on each machine. On a CPU, this is the number of worker "
        "processes.",
        at_least=1,
    )
    sampler_devices: int = option(
        0,
        "The number of devices that only sample, while the others only train. They are the last "
        "devices of the cluster. At 0, every device does both.",
        at_least=0,
    )
    transfer: str = option(
        "auto",
        "How updated weights reach the sampling engines. `auto` picks the fastest route, and "
        "`files` passes them through the run folder.",
        choices=("auto", "files"),
    )
    check_memory: bool = option(
        True, "Estimate the GPU memory that the run needs, and refuse to start if it will not fit."
    )
    device_gib: float = option(
        79.0,
        "The memory of one GPU, in GiB. The memory estimate uses it only if the machine that "
        "launches the run has no GPU to measure.",
        above=0,
    )
    timeout_seconds: float = option(
        3600.0, "Treat a worker as lost if it has not answered for this many seconds.", above=0
    )
    rejoin_seconds: float = option(
        600.0,
        "The number of seconds for which a restart waits for a lost machine to come back or be "
        "replaced.",
        at_least=0,
    )

    @property
    def devices(self) -> int:
        return self.nodes * self.devices_per_node

    @property
    def uses_ray(self) -> bool:
        return self.devices > 1 or self.address is not None


@dataclass
class SandboxConfig:
    """The `sandbox` section: where and under what limits the model's programs run."""

    workers: int | None = option(
        None,
        "The number of programs that the sandbox runs at once. null runs one for each CPU core.",
        at_least=1,
    )
    cpu_seconds: float = option(
        2.0,
        "The limit on CPU time for one run of a task's program, in seconds. Checking an answer "
        "may take twice as long.",
        above=0,
        at_most=3600,
    )
    memory_mb: int = option(
        1024,
        "The limit on the address space of one run of a program, in MiB.",
        at_least=256,
        at_most=1 << 20,
    )
    strict: bool = option(
        False,
        "Refuse to start if one of the sandbox's layers of confinement is missing on the host. If "
        "false, the run warns and goes on.",
    )
    kernel: bool = option(
        True,
        "Confine programs with the kernel's isolation features. If false, only the portable "
        "protections apply, which is meant for testing them. Scripts then run unconfined too.",
    )
    unconfined_scripts: bool = option(
        False,
        "Run the model's scripts even on a host whose kernel cannot confine their writes, such as "
        "macOS. Code benchmarks, code rewards, reasoning-gym and the python tool need it there. "
        "Self-play does not.",
    )
    urls: list[str] = option(
        [],
        "The URLs of sandbox services that run the programs. An empty list runs them on local "
        "workers.",
    )
    outage_seconds: float = option(
        300.0,
        "The number of seconds for which to keep retrying when no sandbox service answers.",
        at_least=0,
    )
