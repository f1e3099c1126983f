"""What a server's reply, or the lack of one, means for a call."""

import codecs
import os
import re
from collections.abc import Mapping
from contextlib import suppress

from runner.json_data import Json, from_json, replace_surrogates
from runner.net import retry_after
from runner.tools.output_limits import plain, start_of
from runner.tools.protocol import ToolError

_DECLARED = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""", re.I)
_BOMS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_SUPERSETS = {"euc-kr": "cp949", "ks_c_5601-1987": "cp949", "gb2312": "gb18030", "shift_jis": "cp932"}
"""What servers mean by these names, and browsers take them for."""


def text_of(content: bytes, charset: str | None) -> str:
    marked = next((name for bom, name in _BOMS.items() if content.startswith(bom)), None)
    declared = None if content.lstrip()[:1] in b"{[" else _DECLARED.search(content[:2048])
    name = (marked or charset or (declared[1].decode() if declared else "utf-8")).lower()
    try:
        return replace_surrogates(content.decode(_SUPERSETS.get(name, name), "replace"))
    except (LookupError, ValueError):
        return content.decode(errors="replace")


def value_of(text: str, content_type: str) -> Json:
    """Servers mislabel JSON, but a plain text such as the version `1.10` must not become a number."""
    if "json" in content_type or text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return plain(from_json(text))
    return text


def status_error(server: str, status: int, headers: Mapping[str, str], body: str) -> ToolError:
    """For a status from 400 on. Only a 5xx leaves open whether the request took effect."""
    transient = status >= 500 or status in (408, 409, 429)
    said = f" ({start_of(body)})" if body.strip() else ""
    mend = "try again later" if transient else "check the address and the arguments"
    if status in (401, 403, 407):
        mend = "check the proxy's credentials" if status == 407 else "check the credentials in `headers`"
    return ToolError(
        f"{server} answered {status}{said}; {mend}",
        in_doubt=status >= 500,
        transient=transient,
        retry_after=retry_after(headers) if transient else None,
    )


def unreachable(server: str, reason: str, *, transient: bool = True) -> ToolError:
    message = f"{server} cannot be reached ({reason}); check `url`, and that the server is up"
    return ToolError(message, started=False, transient=transient)


def untrusted(server: str, error: BaseException) -> ToolError:
    reason = getattr(error, "verify_message", "it is not valid")
    message = f"the certificate of {server} is not trusted ({reason}); set SSL_CERT_FILE to its authority's certificate"
    return ToolError(message, started=False, transient=False)


def dropped(server: str) -> ToolError:
    return ToolError(f"{server} gave no whole reply to the request; check whether it took effect", in_doubt=True)


def reason_of(error: OSError) -> str:
    """Avoids `str(error)`, which may quote a URL with its credentials."""
    return os.strerror(error.errno) if error.errno and error.errno > 0 else "no connection was made"
