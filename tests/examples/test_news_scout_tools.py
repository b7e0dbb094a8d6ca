"""The example's real tools. Names resolve from a table, and every request lands on the test's own server."""

import asyncio
import gzip
import importlib
import json
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "news_scout"
PUBLIC = "93.184.215.14"
RSS = """<?xml version="1.0" encoding="UTF-8" standalone="yes"?>
<rss version="2.0" xmlns:media="http://search.yahoo.com/mrss/"><channel><title>Search</title>
<item><title>Robots &amp; cafés</title><link>https://example.com/robots</link>
<pubDate>Mon, 05 Jan 2026 08:00:00 GMT</pubDate><source url="https://example.com">Example</source></item>
</channel></rss>"""
STORIES = {
    "hits": [
        {"objectID": "1", "title": "An arm", "url": "https://example.com/arm", "points": 12},
        {"objectID": "2", "title": "Ask HN: Robots?", "url": None, "points": None},
    ]
}
GOOGLE, HACKER = "/rss/search", "/api/v1/search_by_date"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, query = urlsplit(self.path)[2:4]
        self.server.requests[path] = SimpleNamespace(query=parse_qs(query), headers=self.headers, body=body)
        status, headers, chunks = self.server.pages.get(path, (404, {}, []))
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            for chunk in chunks:
                self.wfile.write(chunk)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Internet(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.requests, self.names, self.dialled = {}, {}, {}, []

    def serve(self, path, body="", status=200, **headers):
        body = body.encode() if isinstance(body, str) else body
        self.pages[path] = (status, headers, [body] if isinstance(body, bytes) else body)


@pytest.fixture
def internet(monkeypatch):
    server = Internet()
    send, connect = httpx2.AsyncHTTPTransport.handle_async_request, socket.socket.connect

    def resolve(host, *_, **__):
        if not (addresses := server.names.get(host, [PUBLIC])):
            raise socket.gaierror("no such name")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, 0)) for address in addresses]

    async def send_to_server(transport, request):
        server.dialled.append(request.url.host)
        url = httpx2.URL(
            scheme="http", host="127.0.0.1", port=server.server_port, raw_path=request.url.raw_path
        )
        moved = httpx2.Request(request.method, url, headers=request.headers, stream=request.stream)
        return await send(transport, moved)

    def connect_to_server_only(sock, address):
        assert address == server.server_address
        return connect(sock, address)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket.socket, "connect", connect_to_server_only)
    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", send_to_server)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def tools(internet, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    modules = {name: importlib.import_module(name) for name in ("web", "feeds", "articles", "grok")}
    yield SimpleNamespace(
        web=modules["web"],
        search_news=lambda query: asyncio.run(modules["feeds"].search_news(query)),
        investigate=lambda url: asyncio.run(modules["articles"].investigate(url)),
        search_twitter=lambda query: asyncio.run(modules["grok"].twitter_tool("grok-test")(query)),
    )
    for name in modules:
        del sys.modules[name]


def test_search_lists_both_feeds(tools, internet):
    internet.serve(GOOGLE, RSS)
    internet.serve(HACKER, json.dumps(STORIES))
    found = tools.search_news("R&D robots")
    assert "- Robots & cafés (Example, Mon, 05 Jan 2026 08:00:00 GMT) https://example.com/robots" in found
    assert "https://example.com/arm" in found and "https://news.ycombinator.com/item?id=2" in found
    assert internet.requests[GOOGLE].query["q"] == ["R&D robots when:7d"]
    assert internet.requests[HACKER].query["query"] == ["R&D robots"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("kind", ["expanding", "external", "broken", "unknown encoding"])
def test_a_hostile_feed_leaves_the_other(tools, internet, tmp_path, kind, encoding):
    (private := tmp_path / "private").write_text("private text")
    nested = "".join(f'<!ENTITY e{n} "{f"&e{n + 1};" * 10}">' for n in range(9)) + '<!ENTITY e9 "ha">'
    feed = "<rss><channel><item><title>&e0;</title></item></channel></rss>"
    documents = {
        "expanding": f"<!DOCTYPE rss [{nested}]>{feed}",
        "external": f'<!DOCTYPE rss [<!ENTITY e0 SYSTEM "{private.as_uri()}">]>{feed}',
        "broken": "<rss><channel>",
        "unknown encoding": '<?xml version="1.0" encoding="none"?><rss/>',
    }
    internet.serve(GOOGLE, documents[kind].encode(encoding))
    internet.serve(HACKER, json.dumps(STORIES))
    found = tools.search_news("robots")
    assert found.startswith("Google News could not be read") and "An arm" in found
    assert ("DOCTYPE" in found) == (kind in ("expanding", "external"))


def test_search_fails_when_no_feed_can_be_read(tools, internet):
    internet.serve(HACKER, "[]")
    with pytest.raises(tools.web.Unavailable, match=r"status 404.*not a list of stories"):
        tools.search_news("robots")


def test_an_article_is_read_from_the_address_that_was_checked(tools, internet):
    page = "<nav>Menu</nav><script>if (a<b) c()</script><svg/><h1>Café</h1><p>1 < 2 &amp; more</p>"
    internet.serve("/old", status=302, Location="/new")
    internet.serve("/new", page.encode("latin-1"), Content_Type="text/html; charset=ISO-8859-1")
    assert tools.investigate("https://example.com/old") == "Café 1 < 2 & more"
    assert internet.dialled == [PUBLIC, PUBLIC]
    assert internet.requests["/new"].headers["Host"] == "example.com"


@pytest.mark.parametrize(
    "address", ["127.0.0.1", "10.0.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "::1", "::ffff:10.0.0.1"]
)
def test_a_private_address_is_refused_however_it_is_reached(tools, internet, address):
    literal = f"http://[{address}]/" if ":" in address else f"http://{address}/"
    internet.names["inside.example"] = [PUBLIC, address]
    internet.serve("/away", status=302, Location="http://inside.example/")
    for url in (literal, "http://inside.example/", "http://example.com/away"):
        answer = tools.investigate(url)
        assert "is blocked" in answer and "allow_local" not in answer
    assert internet.dialled == [PUBLIC]


@pytest.mark.parametrize(
    "url",
    [
        "file:///nothing",
        "ftp://example.com/",
        "",
        "http://[",
        "http://example.com:99999/",
        "http://gone.example/",
    ],
)
def test_a_bad_address_is_a_message(tools, internet, url):
    internet.names["gone.example"] = []
    assert tools.investigate(url).startswith("The page was not read.")
    assert internet.dialled == []


def test_a_bad_page_is_a_message(tools, internet):
    large = b"a" * (tools.web.MAX_BYTES + 1)
    internet.serve("/large", large)
    internet.serve("/packed", gzip.compress(large), Content_Encoding="gzip")
    internet.serve("/loop", status=302, Location="/loop")
    internet.serve("/paper", "%PDF", Content_Type="application/pdf")
    internet.serve("/charset", "text", Content_Type="text/html; charset=windows-none")
    internet.serve("/cut", "text", Content_Length="100")
    reasons = {"large": "size", "packed": "size", "loop": "redirects", "paper": "pdf", "dead": "404"}
    for page, reason in (reasons | {"charset": "decoded", "cut": ""}).items():
        answer = tools.investigate(f"http://example.com/{page}")
        assert answer.startswith("The page was not read.") and reason in answer


def test_a_page_that_drips_is_given_up(tools, internet, monkeypatch):
    monkeypatch.setattr(tools.web, "MAX_SECONDS", 0.3)
    internet.serve("/slow", (time.sleep(0.02) or b"a" for _ in range(500)))
    assert "more than 0.3 seconds" in tools.investigate("http://example.com/slow")


def test_a_long_page_of_open_tags_is_cut_short(tools, internet):
    internet.serve("/long", "<a " * 500_000)
    assert len(tools.investigate("http://example.com/long")) == 6000


def test_twitter_is_searched_through_grok(tools, internet, monkeypatch):
    monkeypatch.setenv("XAI_API_KEY", "dummy")
    message = {"type": "message", "content": [{"type": "output_text", "text": "Much talk."}]}
    internet.serve("/v1/responses", json.dumps({"output": [{"type": "custom_tool_call"}, message]}))
    assert tools.search_twitter("robots") == "Much talk."
    request = internet.requests["/v1/responses"]
    sent = json.loads(request.body)
    assert (sent["model"], sent["tools"]) == ("grok-test", [{"type": "x_search"}])
    assert request.headers["Authorization"] == "Bearer dummy"

    internet.serve("/v1/responses", status=401)
    assert "status 401" in tools.search_twitter("robots")
