"""The `search_news` tool, on two public feeds that need no key."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn
from urllib.parse import urlencode
from xml.etree import ElementTree
from xml.parsers import expat

from pydantic import BaseModel, ValidationError

from web import Unavailable, download

GOOGLE_NEWS = "https://news.google.com/rss/search"
HACKER_NEWS = "https://hn.algolia.com/api/v1/search_by_date"
HEADLINES_PER_FEED = 6
MAX_LINE = 1500


@dataclass(frozen=True)
class Headline:
    title: str
    source: str
    date: str
    url: str

    def __str__(self) -> str:
        return " ".join(f"- {self.title} ({self.source}, {self.date}) {self.url}".split())[:MAX_LINE]


class Story(BaseModel):
    objectID: str
    title: str | None = None
    url: str | None = None
    points: int | None = None
    created_at: str = ""

    def headline(self) -> Headline:
        url = self.url or f"https://news.ycombinator.com/item?id={self.objectID}"
        return Headline(self.title or "", f"{self.points or 0} points", self.created_at, url)


class Stories(BaseModel):
    hits: list[Story]


async def search_news(query: str) -> str:
    """Find recent headlines on Google News and Hacker News.

    Args:
        query: A few keywords.
    """
    results = await asyncio.gather(_google_news(query), _hacker_news(query), return_exceptions=True)
    sections = []
    for feed, found in zip(("Google News", "Hacker News"), results, strict=True):
        if isinstance(found, Unavailable):
            sections.append(f"{feed} could not be read. {found}")
        elif isinstance(found, BaseException):
            raise found
        else:
            sections.append(listing(feed, found[:HEADLINES_PER_FEED]))
    if all(isinstance(found, Unavailable) for found in results):
        # The network is probably down. A failed call can be retried; an empty answer would be kept.
        raise Unavailable(" ".join(sections))
    return "\n\n".join(sections)


def listing(feed: str, headlines: Iterable[Headline]) -> str:
    return f"{feed}:\n" + ("\n".join(map(str, headlines)) or "Nothing found.")


async def _google_news(query: str) -> list[Headline]:
    parameters = {"q": f"{query} when:7d", "hl": "en-US", "gl": "US", "ceid": "US:en"}
    response = await download(f"{GOOGLE_NEWS}?{urlencode(parameters)}")
    return [
        Headline(*(item.findtext(tag, "") for tag in ("title", "source", "pubDate", "link")))
        for item in _parse_xml(response.content).iterfind("channel/item")
    ]


async def _hacker_news(query: str) -> list[Headline]:
    parameters = {"query": query, "tags": "story", "hitsPerPage": HEADLINES_PER_FEED}
    response = await download(f"{HACKER_NEWS}?{urlencode(parameters)}")
    try:
        return [story.headline() for story in Stories.model_validate_json(response.content).hits]
    except ValidationError:
        raise Unavailable("Its answer is not a list of stories.") from None


def _parse_xml(document: bytes) -> ElementTree.Element:
    """RSS needs no DOCTYPE, and without one no entity can name a file or expand without end."""

    def refuse(*_: object) -> NoReturn:
        raise ValueError("it has a DOCTYPE")

    screen = expat.ParserCreate()
    screen.StartDoctypeDeclHandler = refuse
    try:
        screen.Parse(document, True)
        return ElementTree.fromstring(document)
    except (expat.ExpatError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise Unavailable(f"Its answer is not plain RSS: {error}.") from None
