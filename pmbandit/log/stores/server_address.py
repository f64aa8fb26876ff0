"""A PostgreSQL address, with its passwords kept where no pickle or message can reach them."""

import re
import uuid
from typing import NamedTuple
from urllib.parse import unquote

from pmbandit.errors import DataError

_HOST = r"(?:\[[\w:.%]*\]|[\w.%-]*)(?::\d*)?"
_FORM = re.compile(
    rf"""[\w+]+://
    (?P<base>
        (?:(?P<user>[^:@/?]*)(?::(?P<password>[^@/?]*))?@)?
        {_HOST}(?:,{_HOST})*
        (?:/(?P<database>[^:@?]*))?
    )
    (?:\?(?P<query>[^@]*))?""",
    re.VERBOSE,
)
_MISPLACED = re.compile(r"[:=]")
"""In the name of a user or a database, which the server quotes, these suggest a stray password."""
_EXPERIMENT = re.compile(r"[\w .-]{1,50}", re.ASCII)


class _Secrets(NamedTuple):
    address: str
    passwords: list[str]


_secrets: dict[str, _Secrets] = {}
"""By a random name. A fork has them, and so has a copy that is unpickled in the same process."""
_names: dict[str, str] = {}


class ServerAddress(NamedTuple):
    public: str
    """The address for libpq, without its passwords."""
    experiment: str | None
    secrets_name: str | None

    @classmethod
    def read(cls, text: str) -> "ServerAddress":
        match = _FORM.fullmatch(text)
        if not match or _MISPLACED.search(unquote(f"{match['user']} {match['database']}")):
            raise DataError(
                "storage must look like postgresql://user:password@host/database?experiment=name. "
                "In a name or a password, write @ as %40, / as %2F and ? as %3F."
            )
        options = [option.partition("=") for option in (match["query"] or "").split("&") if option]
        names = [unquote(value) for name, _, value in options if name == "experiment"]
        if len(names) > 1 or not all(map(_EXPERIMENT.fullmatch, names)):
            raise DataError(
                "The experiment's name in storage must be given once, as 1 to 50 English letters, "
                "digits, spaces, points, hyphens and underscores."
            )
        options = [option for option in options if option[0] != "experiment"]
        hidden = [option for option in options if _is_secret(option[0], option[2])]
        passwords = [text for text in (match["password"], *(v for _, _, v in hidden)) if text]
        whole, base = _joined(match["base"], options), match["base"]
        if match["password"] is not None:
            base = f"{match['user']}@{base.partition('@')[2]}"
        name = None
        if passwords:
            name = _names.setdefault(whole, uuid.uuid4().hex)
            _secrets[name] = _Secrets(whole, passwords)
        public = _joined(base, [option for option in options if option not in hidden])
        return cls(public, names[0] if names else None, name)

    @property
    def is_whole(self) -> bool:
        """False in a process that has only a pickle of an address with a password."""
        return self.secrets_name is None or self.secrets_name in _secrets

    def with_passwords(self) -> str:
        return self._secrets.address

    def censored(self, text: str) -> str:
        for password in self._secrets.passwords:
            text = text.replace(password, "…").replace(unquote(password), "…")
        return text

    @property
    def _secrets(self) -> _Secrets:
        return _secrets.get(self.secrets_name or "", _Secrets(self.public, []))


def _is_secret(name: str, value: str) -> bool:
    """libpq also takes secrets as sslpassword, oauth_client_secret and scram_client_key."""
    is_named = re.search("password|secret|scram", unquote(name), re.IGNORECASE)
    return bool(is_named or re.search(r"password\s*=", unquote(value), re.IGNORECASE))


def _joined(base: str, options: list[tuple[str, str, str]]) -> str:
    return f"postgresql://{base}?{'&'.join(map(''.join, options))}".removesuffix("?")
