"""The `investigate` tool, which reads a page that the model chose."""

import html
import re

import httpx2

from web import Unavailable, download

MAX_CHARACTERS = 6000
READABLE = ("text/html", "application/xhtml+xml", "text/plain")
NOT_THE_ARTICLE = ("script", "style", "svg", "nav", "footer")
# Not `html.parser`, which takes quadratic time on a crafted page in older Python releases.
TAG = re.compile(r"<([/!?A-Za-z][^<>]*)>")
# Python also has codecs that no page needs, and some of them are very slow.
LEGACY_CHARSETS = ("iso-8859-", "windows-", "shift_jis", "euc-", "gb", "big5", "koi8-")


async def investigate(url: str) -> str:
    """Read the text of an article.

    Args:
        url: A public http or https address.
    """
    try:
        return _text_of(await download(url))[:MAX_CHARACTERS] or "The page has no text without JavaScript."
    except Unavailable as reason:
        return f"The page was not read. {reason}"


def _text_of(response: httpx2.Response) -> str:
    kind = response.headers.get("content-type", "text/html").partition(";")[0].strip().lower()
    if kind not in READABLE:
        raise Unavailable(f"It is {kind[:100]}, not a web page.")
    try:
        charset = response.charset_encoding or ""
        text = response.content.decode(charset if charset.startswith(LEGACY_CHARSETS) else "utf-8", "replace")
        return " ".join((text if kind == "text/plain" else _without_markup(text)).split())
    except (LookupError, ValueError):
        raise Unavailable("Its text cannot be decoded.") from None


def _without_markup(page: str) -> str:
    first, *rest = TAG.split(page)
    kept, skip_until = [first], None
    for tag, text in zip(rest[::2], rest[1::2], strict=True):
        name = tag.split()[0].lower()
        if name == skip_until:
            skip_until = None
        elif not skip_until and name in NOT_THE_ARTICLE and not tag.endswith("/"):
            skip_until = f"/{name}"
        if not skip_until:
            kept.append(text)
    return html.unescape(" ".join(kept))
