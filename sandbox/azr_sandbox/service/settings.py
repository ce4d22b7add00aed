"""What a service accepts, and from whom."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    """A service's token, and its limits on requests."""

    token: str | None = field(default=None, repr=False)
    max_seconds: float = 180.0
    max_memory_mb: int = 4096
    max_request_bytes: int = 16 << 20
    max_rows: int = 1024
    upload_seconds: float = 20.0
