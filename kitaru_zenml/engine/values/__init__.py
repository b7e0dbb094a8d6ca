"""The value codec: JSON with type tags. `docs/values.md` describes the format."""

from kitaru_zenml.engine.values.codec import Argument, Codec
from kitaru_zenml.engine.values.foreign import Foreign, Unstorable
from kitaru_zenml.engine.values.modules import Modules, renaming, stop_if_importing
from kitaru_zenml.engine.values.tags import foreign_references, is_plain, top_tag
from kitaru_zenml.engine.values.views import view

__all__ = [
    "Argument",
    "Codec",
    "Foreign",
    "Modules",
    "Unstorable",
    "foreign_references",
    "is_plain",
    "renaming",
    "stop_if_importing",
    "top_tag",
    "view",
]
