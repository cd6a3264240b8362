"""Who may use a server: its tokens, and the cookie by which a browser shows one."""

import hmac
import ipaddress
import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from momentloc.errors import require

log = logging.getLogger(__name__)
SAFE_TOKEN_CHARACTERS = 16
TOKEN = re.compile(r"[!-~]+")  # what an Authorization header can carry
PREFIX = re.compile(r"(/[\w.~-]+)*", re.ASCII)


class Right(Enum):
    """Each value is the variable that holds its token."""

    WRITE = "MOMENTLOC_TOKEN"
    READ = "MOMENTLOC_READ_TOKEN"


@dataclass(frozen=True)
class Access:
    tokens: Mapping[Right, str] = field(default_factory=dict, repr=False)  # With none, anyone may write.
    prefix: str = ""  # that a proxy may leave before every route

    @classmethod
    def from_environment(cls, host: str, prefix: str) -> "Access":
        tokens = {right: token for right in Right if (token := os.environ.get(right.value, "").strip())}
        require(
            tokens or is_loopback(host),
            f"--host {host} lets other machines in, so it needs a token.\n"
            f"Set {Right.WRITE.value} to a long random text, such as what `openssl rand -hex 32` prints.",
        )
        require(len(set(tokens.values())) == len(tokens), f"{Right.READ.value} must differ from {Right.WRITE.value}.")
        for right, token in tokens.items():
            require(TOKEN.fullmatch(token), f"{right.value} may hold only ASCII letters, digits and punctuation.")
            if len(token) < SAFE_TOKEN_CHARACTERS:
                log.warning(
                    "%s is short enough to be guessed. Use %d characters or more", right.value, SAFE_TOKEN_CHARACTERS
                )
        whole_prefix = f"/{prefix.strip('/')}".rstrip("/")
        require(PREFIX.fullmatch(whole_prefix), "--prefix must be a path of letters and digits, such as /videos.")
        return cls(tokens, whole_prefix)

    @property
    def cookie_name(self) -> str:
        """Browsers share cookies between a machine's ports, so each server has a name of its own."""
        return "momentloc-" + _signature(" ".join(self.tokens.values()), "name")[:8]

    def cookie_for(self, right: Right) -> str:
        """It outlasts a restart, ends when the token is changed, and does not give the token away."""
        return _signature(self.tokens[right], "browser")

    def right_of_token(self, given: str) -> Right | None:
        return next((right for right, token in self.tokens.items() if _are_same(given, token)), None)

    def right_of_cookie(self, given: str) -> Right | None:
        return next((right for right in self.tokens if _are_same(given, self.cookie_for(right))), None)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _signature(token: str, purpose: str) -> str:
    return hmac.new(token.encode(), purpose.encode(), "sha256").hexdigest()


def _are_same(given: str, own: str) -> bool:
    """It takes as long however much of them agrees."""
    return hmac.compare_digest(given.encode(errors="replace"), own.encode())
