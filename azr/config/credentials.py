"""Keeps secrets out of a config, which is printed, stored in the run's folder and uploaded.

No message here may show a value.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from azr.errors import UserError

_SECRET_NAME = re.compile(
    r"(secret|passw(or)?d|passphrase|credentials?|authorization|(^|_)(auth|bearer|jwt|(gh|github)_pat))$"
    r"|(api|access|auth|secret|private|hf|hub)_?(key|token)(?!\w*(file|path|env|var|name|izer))"
)
# A key or a token is taken for a secret, unless it is one of a mapping's or a tokenizer's.
_KEY_OR_TOKEN = re.compile(r"(?:^|(?:^|_)([a-z]+)_)(?:key|token)$")
_OF_DATA = """
    sort group cache dict lookup primary foreign join row column field data id index name input
    output prompt question answer response solution label target text content message reward score
    metric task cipher bos eos pad unk sep cls mask stop start end begin first last next per
    special think image video audio
""".split()  # noqa: SIM905
_NUMBER_OR_SWITCH = re.compile(r"-?[\d.]{1,5}|true|false", re.IGNORECASE)
_ISSUED = re.compile(
    r"\b(sk-|hf_|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AKIA|AIza|Bearer )"
    r"(?=[\w-]*[A-Z\d])[\w-]*[A-Za-z\d]{16}"
)
_USER_IN_URL = re.compile(
    r"https?://[^\s/?#]*@|://[^\s/:]*:(?!\d+/)\S*@|^[\w.-]+:[^\s/@]+@[\w.-]+(:\d+|/|$)", re.I
)
_URL = re.compile(r"://\S+")
_URL_PARAMETER = re.compile(r"[?&;#]([\w.-]+)=([^&;#]+)")
_NAMED_PART = re.compile(r"""["']([\w-]+)["']\s*:\s*["']([^"']+)|\b([\w-]+)=(\S+)""")
_FROM_ENVIRONMENT = re.compile(r"""\$\{\s*oc\.env\s*:\s*['"]?(\w*)""")
_SHORTEST_SECRET = 8  # a shorter value of a variable may be in any text by chance
_VARIABLES = {
    "model.path": "OPENAI_API_KEY",
    "selfplay.proposer.model": "OPENAI_API_KEY",
    "sandbox.urls": "AZR_SANDBOX_TOKEN",
}


def refuse_secrets(key: str, value: Any, names_are_settings: bool) -> None:
    """Raise UserError if a key's value holds a secret, or a setting that is named like one."""
    for place, text in _texts(key, value):
        name = place.removeprefix(f"{key}.")
        if names_are_settings and place != key and _is_secret(name, text):
            raise UserError(
                f"{place} is named like a secret, and would be written to the run folder. Read it "
                "from an environment variable in your code, or rename it if it is no secret."
            )
        if what := _secret_in(text):
            raise UserError(
                f"{place} must hold no credentials, since the config is stored, and it has {what}. "
                f"Set {_VARIABLES.get(place, 'an environment variable')} instead."
            )


def refuse_secret_variables(unresolved: Any, free_form: list[str]) -> None:
    """Refuse `${oc.env:NAME}` for a secret, and in the keys whose meaning azr does not know."""
    for place, text in _texts("", unresolved):
        for name in _FROM_ENVIRONMENT.findall(text):
            if _is_secret(name) or place.startswith(tuple(f"{key}." for key in free_form)):
                raise UserError(
                    f"{place} would store the environment variable {name} in the run folder. Read "
                    "it where it is needed, or give its value if it is no secret."
                )


def _texts(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for name, part in value.items():
            yield from _texts(f"{key}.{name}".lstrip("."), part)
    elif isinstance(value, list):
        for part in value:
            yield from _texts(key, part)
    elif value is not None:
        yield key, str(value)


def _words(name: str) -> str:
    """Spell a name in snake case, without digits."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", name)
    return "_".join(re.findall("[a-z]+", parted.lower()))


def _is_secret(name: str, value: str = "") -> bool:
    if _SECRET_NAME.search(_words(name)):
        return value.lower() not in ("true", "false")
    found = _KEY_OR_TOKEN.search(_words(name))
    return bool(found and found[1] not in _OF_DATA and not _NUMBER_OR_SWITCH.fullmatch(value))


def _secret_in(text: str) -> str | None:
    """Say which secret a text holds, if any."""
    if _USER_IN_URL.search(text):
        return "a user or a password in a URL"
    for name, value in _URL_PARAMETER.findall(" ".join(_URL.findall(text))):
        if _is_secret(name, value) or _words(name).rpartition("_")[2] in ("sig", "signature"):
            return f"{name}= in a URL"
    for quoted, _, bare, _ in _NAMED_PART.findall(text):  # JSON, or a database's address
        if _SECRET_NAME.search(_words(quoted or bare)):
            return f"a value for {quoted or bare}"
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and value in text and _is_secret(name):
            return f"the value of {name}"
    return "what looks like an access token" if _ISSUED.search(text) else None
