"""Downloads from the public internet, and from nowhere else."""

import asyncio

import httpx2
from pydantic_ai.models import safe_download

MAX_BYTES = 3_000_000
MAX_REDIRECTS = 5
MAX_SECONDS = 20


class Unavailable(Exception):
    """An address gave nothing that can be used. The message says why, in words fit for the model."""


async def download(url: str) -> httpx2.Response:
    """Get an http(s) address that nobody has vetted.

    At every redirect, `safe_download` resolves the name, refuses any address that is not public, and
    connects to the one that it checked. Its size limit holds after decompression too. Its time limit
    is for each read, which a server that drips bytes never reaches, so ours is for the whole.
    """
    try:
        async with asyncio.timeout(MAX_SECONDS):
            return await safe_download(url, max_bytes=MAX_BYTES, max_redirects=MAX_REDIRECTS)
    except TimeoutError:
        raise Unavailable(f"It took more than {MAX_SECONDS} seconds.") from None
    except httpx2.HTTPStatusError as error:
        raise Unavailable(f"The server answered with status {error.response.status_code}.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        # A refusal goes on with advice for programmers, which the model cannot follow.
        raise Unavailable(str(error).partition(" Pass `")[0] or "The connection failed.") from None
