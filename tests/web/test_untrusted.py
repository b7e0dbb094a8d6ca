"""The server shows what a journal holds without running anything that it names."""

import html
import re

SHOP = """
    import dataclasses
    effect("imported")

    @dataclasses.dataclass
    class Order:
        item: str

    @checkpoint
    def echo(order):
        kitaru.memory.set("last", order)
        return order

    @flow
    def job(order, gated):
        echo(order)
        return kitaru.wait("Go on?", metadata={"order": order}) if gated else order
"""


def test_no_page_imports_the_flow(project, served):
    project.script(SHOP, "job.run(Order('teapot'), False); job.run(Order('teapot'), True)")
    project.run()
    pending, pages = ["/"], {}
    while pending:
        if (path := pending.pop()) not in pages:
            response = served.request("GET", path)
            assert response.status_code == 200, path
            pages[path] = response.text
            pending += map(html.unescape, re.findall(r'<a [^>]*href="(/[^"#?]*)"', response.text))
    for execution in served.api("executions"):
        assert "teapot" in str(served.api(f"executions/{execution['exec_id']}"))
        assert any(execution["exec_id"] in path and "teapot" in page for path, page in pages.items())
    assert project.effects == ["imported"]
