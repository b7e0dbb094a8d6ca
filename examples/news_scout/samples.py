"""Stand-ins for the tools, for `--offline`. Every article is invented, and nothing is downloaded."""

from urllib.parse import quote, unquote

from feeds import Headline, listing

SITE = "https://example.com/samples/"
# For each kind of story: its title, its text, and how many sources confirm it.
STORIES = {
    "study": ("A study of {} is reproduced", "Three labs ran the experiment again, with one result.", 4),
    "release": ("An open toolkit for {} is released", "Its code and its test data are public.", 3),
    "rumour": ("A breakthrough in {} is rumoured", "The claim rests on one unsigned post.", 1),
}


async def search_news(query: str) -> str:
    """Find sample headlines."""
    headlines = [
        Headline(f"[Sample] {title.format(query)}", "invented", "no date", f"{SITE}{kind}/{quote(query)}")
        for kind, (title, _, _) in STORIES.items()
    ]
    return listing("Sample news", headlines)


async def investigate(url: str) -> str:
    """Read a sample article."""
    kind, _, topic = url.removeprefix(SITE).partition("/")
    if kind not in STORIES:
        return "The page was not read. There is no such sample."
    title, text, sources = STORIES[kind]
    return f"[Sample] {title.format(unquote(topic))}\n{text}\n{url}\nSources: {sources}"
