"""The settings of `--watch`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any
from urllib.parse import urlsplit

from momentloc import settings
from momentloc.errors import require


@dataclass(frozen=True)
class WatchConfig:
    poll_seconds: float = 1  # between two looks at a folder on disk
    remote_poll_seconds: float = 10  # A bucket's owner pays for each listing.
    settle_seconds: float = 6  # for which a file must stay the same before it is read
    keep_seconds: float = 60  # for which a deleted video's rows are kept, in case it is only being moved
    webhook: str = field(default="", repr=False)  # Its path is often a secret.

    def __post_init__(self) -> None:
        settings.require_positive(self, "poll_seconds", "remote_poll_seconds")
        settings.require_positive(self, "settle_seconds", "keep_seconds", or_zero=True)
        require(
            not self.webhook or _is_web_address(self.webhook), "The webhook must be an http:// or https:// address."
        )


def split(values: Mapping[str, Any], webhook: str | None) -> tuple[WatchConfig, dict[str, Any]]:
    """The watcher's settings, and the others. A `webhook` that is given goes before that of the settings."""
    own_keys = {setting.name for setting in fields(WatchConfig)}
    config = settings.build(WatchConfig, {**values, "webhook": webhook} if webhook else values)
    return config, {key: value for key, value in values.items() if key not in own_keys}


def _is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
