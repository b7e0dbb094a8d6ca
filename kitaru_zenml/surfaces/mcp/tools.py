"""What every tool is: a model of its arguments, whose docstring is what the assistant reads."""

from __future__ import annotations

import inspect
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from mcp import types
from pydantic import BaseModel, ConfigDict, Field

from kitaru_zenml.engine.masking import Mask
from kitaru_zenml.surfaces.mcp import replies

if TYPE_CHECKING:
    from kitaru_zenml.operations.delegation import Delegate


class Tool(BaseModel):
    # A mistyped argument that was ignored would change what the tool does.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    tool_name: ClassVar[str]
    hints: ClassVar[types.ToolAnnotations]

    @classmethod
    def described(cls) -> types.Tool:
        schema = cls.model_json_schema()
        for part in (schema, *schema["properties"].values()):
            part.pop("title", None)
        del schema["description"]
        return types.Tool(
            name=cls.tool_name, description=inspect.getdoc(cls), input_schema=schema, annotations=cls.hints
        )

    @abstractmethod
    def run(self, delegate: Delegate) -> Any:
        """Gives a JSON document of any size."""

    def reply(self, document: Any, mask: Mask) -> str:
        return replies.page(document, mask, "", 0)


class Reading(Tool):
    hints = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)

    path: str = Field(
        "",
        pattern="^(/|$)",
        max_length=replies.MAX_PATH,
        description="A JSON pointer to one part of the result, as a [cut: ...] note gives it.",
    )
    offset: int = Field(0, ge=0, description="Where to go on: a reply's next_offset, or a note's offset.")

    def reply(self, document: Any, mask: Mask) -> str:
        return replies.page(document, mask, self.path, self.offset)


class OfExecution(BaseModel):
    exec_id: str = Field(description="An execution's id, or a unique prefix of it.")
