"""The capability through which PydanticAI hands a run's work to Kitaru."""

from __future__ import annotations

import itertools
import uuid
from collections.abc import Callable
from typing import Any

from pydantic_ai import AgentRunResult, DeferredToolRequests, DeferredToolResults, RunContext, ToolDenied
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import WrapModelRequestHandler, WrapRunHandler, WrapToolExecuteHandler
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    BaseDurabilityCapability,
    DurabilityEngineSpec,
    conversation_id_from_run_id,
)
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import AbstractToolset

from kitaru_zenml.authoring.agents import Invocation

from . import conversations, servers, tools
from .models import RecordedModel
from .operations import Backend


class KitaruDurability(BaseDurabilityCapability[Any]):
    """The base class serves engines whose workers are elsewhere, and so must have all registered by id.

    Ours run in the agent's process. So any model or toolset will do, even one that is given to a single run.
    """

    engine_spec = DurabilityEngineSpec(
        engine_name="Kitaru", durable_unit_noun="checkpoint", durable_container_noun="flow", codec=JSON_CODEC
    )

    def __init__(self, name: str, invocation: Callable[[], Invocation]) -> None:
        super().__init__(name=name)
        self._invocation = invocation

    @property
    def in_durable_context(self) -> bool:
        return True

    def get_durable_operation_backend(self) -> Backend:
        return Backend(self._invocation)

    def get_default_run_id(self) -> str:
        return str(self._invocation().constant("run_id", lambda: str(uuid.uuid4())))

    def get_default_conversation_id(self, run_id: str) -> str:
        return conversation_id_from_run_id(run_id)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        invocation = self._invocation()
        invocation.share(ctx.deps)
        if isinstance(ctx.model, Model):
            self.register_model("kitaru-run", ctx.model)  # other capabilities' operations look it up
        async with invocation.running():
            result = await super().wrap_run(ctx, handler=handler)
        conversations.settle_times(result.new_messages())
        return result

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        return await handler(await self.prepare_model_request(ctx, request_context))

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        return await self.prepare_model_request(ctx, request_context)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # At each of the three hooks, since another capability may swap the model in any of them.
        request_context.model = RecordedModel.around(request_context.model, self._invocation(), ctx)
        return request_context

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        invocation, numbers = self._invocation(), itertools.count()

        def record(leaf: AbstractToolset[Any]) -> AbstractToolset[Any]:
            # A listing is recorded under its toolset's id. With none, only the calls are.
            listed = self._wrap_leaf_toolset(leaf) if leaf._explicit_id else None
            if servers.is_server(leaf) and not listed:
                return servers.RecordedServer(leaf, self._build_function_toolset, invocation, next(numbers))
            if servers.is_server(leaf) and invocation.is_rehearsal:
                vars(listed)["_lifecycle"] = "enter-never"
            return listed or tools.RecordedCalls(leaf, self._build_function_toolset)

        return toolset.visit_and_replace(record)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        with tools.executing(call), self._invocation().around_tool(call.tool_call_id):
            return await super().wrap_tool_execute(
                ctx, call=call, tool_def=tool_def, args=args, handler=handler
            )

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        results = DeferredToolResults()
        for call in requests.approvals:
            reason = requests.metadata.get(call.tool_call_id)
            allowed = await self._invocation().approve(
                call.tool_name,
                call.tool_call_id,
                call.args_as_dict(),
                **{"details": reason} if reason else {},
            )
            results.approvals[call.tool_call_id] = allowed or ToolDenied()
        return results if results.approvals else None

    def _bind_models(self, agent: AbstractAgent[Any, Any]) -> None:
        if agent.model is not None:
            super()._bind_models(agent)

    def _bind_to_agent(self, agent: AbstractAgent[Any, Any]) -> None:
        """Toolsets are wrapped for each run, in `get_wrapper_toolset`."""
