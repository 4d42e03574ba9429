"""Which environment variables a command may see. A verdict never quotes a value."""

from __future__ import annotations

from stockade.policy.text import option
from stockade.policy.verdict import Origin, Rule, Verdict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

_WELL_KNOWN = frozenset(
    {
        "AWS_ACCESS_KEY_ID", "AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_KEY", "BW_SESSION",
        "DD_APP_KEY", "DOCKER_AUTH_CONFIG", "COMPOSER_AUTH", "GOOGLE_CREDENTIALS", "MYSQL_PWD",
        "NPM_CONFIG__AUTH", "OPENAI_KEY", "RAILS_MASTER_KEY", "REDISCLI_AUTH", "SOPS_AGE_KEY", "SSHPASS",
        "SYSTEM_ACCESSTOKEN", "YARN_NPM_AUTH_IDENT",
    }
)  # fmt: skip
_ENDINGS = (
    "_TOKEN", "AUTHTOKEN", "_API_KEY", "_APIKEY", "_ACCESS_KEY", "_PRIVATE_KEY", "_SIGNING_KEY",
    "_ENCRYPTION_KEY", "_PASSPHRASE", "_PASSWD", "_PASS", "_PAT",
)  # fmt: skip
_PARTS = ("_SECRET", "PASSWORD", "_TF_TOKEN_", "_OP_SESSION_")
_ORIGIN = Origin.built_in("secret variable")
_ORDINARY = Verdict.allow("does not look like a secret")


def has_url_password(text: str) -> bool:
    """Whether some URL in `text` has the form scheme://user:password@host."""
    for authority in text.split("://")[1:]:
        for end in "/ \t\n":
            authority = authority.partition(end)[0]
        if authority.rpartition("@")[0].partition(":")[2]:
            return True
    return False


def _sign_of_secret(name: str, value: str) -> str | None:
    """The built-in rule that takes this variable for a secret, if one does."""
    marked = "_" + name.upper()  # So that TOKEN matches as *_TOKEN does.
    if marked[1:] in _WELL_KNOWN:
        return name
    if marked.endswith(_ENDINGS):
        return next("*" + ending for ending in _ENDINGS if marked.endswith(ending))
    for part in _PARTS:
        if part in marked:
            return f"*{part}*"
    return "a password in a URL" if "://" in value and has_url_password(value) else None


class EnvironmentPolicy:
    """Each rule's text is a variable's exact name. A deny beats an allow, which beats the defaults."""

    def __init__(self, *, allow: Iterable[Rule] = (), deny: Iterable[Rule] = ()) -> None:
        self.allow = {rule.text: rule for rule in allow}
        self.deny = {rule.text: rule for rule in deny}

    def verdict(self, name: str, value: str) -> Verdict:
        if name in self.deny:
            return Verdict.denied_by(self.deny[name])
        if name in self.allow:
            return Verdict.allow("allowed by a rule", self.allow[name])
        sign = _sign_of_secret(name, value) if value else None
        if sign is None:
            return _ORDINARY
        return Verdict.deny("looks like a secret", Rule(sign, _ORIGIN), option("--allow-env", name))

    def withheld(self, environ: Mapping[str, str]) -> dict[str, Verdict]:
        verdicts = ((name, self.verdict(name, value)) for name, value in environ.items())
        return {name: verdict for name, verdict in verdicts if not verdict.allowed}

    def screen(self, environ: Mapping[str, str]) -> tuple[dict[str, str], dict[str, Verdict]]:
        """What a command gets, and what is withheld from it."""
        withheld = self.withheld(environ)
        return {name: value for name, value in environ.items() if name not in withheld}, withheld
