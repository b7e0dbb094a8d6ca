"""Makes ZenML's local database whole or not at all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zenml.config.global_config import GlobalConfiguration

_SQLITE = "sqlite:///"


@contextmanager
def created_atomically() -> Iterator[None]:
    """If ZenML creates its database within this, it does so under another name until it has finished.

    It takes hundreds of commits, and never again opens a database that has only some of them.
    The caller holds the configuration's lock.
    """
    url = GlobalConfiguration().store_configuration.url
    database = Path(url.removeprefix(_SQLITE)).absolute()
    if not url.startswith(_SQLITE) or database.exists():
        yield
        return

    from sqlalchemy import Engine, event  # slow, and a server's client does without

    draft = database.with_name(f"{database.name}.new")
    for leftover in (Path(f"{draft}-journal"), draft):
        leftover.unlink(missing_ok=True)

    def connect(dialect: Any, record: Any, arguments: list[str], options: dict[str, Any]) -> Any:
        is_ours = dialect.name == "sqlite" and Path(arguments[0]).resolve() == database.resolve()
        return dialect.connect(str(draft), **options) if is_ours else None

    event.listen(Engine, "do_connect", connect)
    try:
        yield
    finally:
        event.remove(Engine, "do_connect", connect)
    GlobalConfiguration().zen_store.engine.dispose()  # type: ignore[attr-defined]
    # ZenML's own commands do not take our lock, and one of them may have come first.
    if database.exists():
        draft.unlink(missing_ok=True)
    else:
        draft.rename(database)
