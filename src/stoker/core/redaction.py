"""Taking the secrets out of locations, before they are shown or stored."""

import re
from collections.abc import Mapping
from typing import TypeVar, cast

T = TypeVar("T")

# In these schemes, what stands before an @ is a container, a repository or part of a file's name.
_NO_LOGIN = "abfs abfss az wasb wasbs oci hf github lakefs file local memory zip tar"
_LOGIN = re.compile(
    "".join(rf"(?<!\b{scheme})" for scheme in _NO_LOGIN.split())
    # A password may hold a slash or a space that should have been escaped. A port is no password.
    + r"://(?:[^\s/?#:@\[]*:(?![\s:]|\d*(?:[/\s'\"]|::|$))(?:(?!://)[^@\n])*(?=@))?[^\s/?#]*@",
    re.IGNORECASE,
)
_QUERY = re.compile(r"(?<=\S)(?:::)?\?((?:(?!::)[^\s'\"<>?])*(?:(?!::)[^\s'\"<>?.,:;)\]]))")
# What names a file, unless it holds another URL with a login or a query of its own.
_SELECTOR = r"(?!.*%(3[df]|40))((file|name|file_?name|path|image|img|object)=.*|\w*key=.*\.[a-z]\w{1,4})$"
_SECRET = re.compile(
    rf"(?!{_SELECTOR})([^=]*(sig|token|key|secret|pass|pwd|auth|cred|jwt|hmac|session|ticket|delegation)[^=]*=.*"
    # Whatever its name, a long run of letters and digits is a token, unless it is said to be an id.
    r"|([^=]*(?<!id)=)?(?=.*\d)(?!.*\.[a-z]\w{0,7}$)[\w%+/.~-]{16,}=*)",
    re.IGNORECASE,
)
# What Amazon, Google, Azure and others sign along with a URL. It changes with each fresh signature.
_TERMS = re.compile(
    r"((x-amz|x-goog|x-oss|response)-[\w-]+|x-id|rsc[cdelt]|exp(ires|iry)?|policy|googleaccessid|nonce|ts|timestamp"
    r"|s([eiprstv]|dd|es|ip|pr|rt|k[a-z]+))=.*",
    re.IGNORECASE,
)


def redacted(text: str, about: str = "") -> str:
    """A location, or any text that holds locations, without passwords, tokens and signatures.

    The result is the same whatever the secret was. The parts of a query that tell files apart stay.
    A library's message may quote mere pieces of a URL, so give that as `about`.

    >>> redacted("cannot read zip://a.png::https://ada:hunter2@example.com/a.zip.")
    'cannot read zip://a.png::https://***@example.com/a.zip.'
    >>> redacted("https://example.com/get?id=7&Expires=1800000000&Signature=c2ln")
    'https://example.com/get?id=7'
    """
    text = _LOGIN.sub("://***@", text) if "@" in text else text
    if about and (words := re.findall(r"\w+", " ".join(_LOGIN.findall(about)))):
        text = re.sub(rf"\b({'|'.join(words)})\b", "***", text)
    return _QUERY.sub(_unsigned, text) if "?" in text else text


def _unsigned(query: re.Match[str]) -> str:
    parts = query[1].split("&")
    if not any(map(_SECRET.fullmatch, parts)):
        return f"?{query[1]}"
    kept = "&".join(part for part in parts if not _SECRET.fullmatch(part) and not _TERMS.fullmatch(part))
    return kept and f"?{kept}"


def redacted_within(value: T) -> T:
    """Nested lists, tuples and dicts, with every text that holds a URL redacted. A file's name may hold a `?` too."""
    if isinstance(value, Mapping):
        return cast(T, {redacted_within(key): redacted_within(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return cast(T, type(value)(map(redacted_within, value)))
    return cast(T, redacted(value)) if isinstance(value, str) and "://" in value else value
