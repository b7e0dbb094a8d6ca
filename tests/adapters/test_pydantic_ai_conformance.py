"""PydanticAI's own suite for durable engines."""

import asyncio

import pytest
from kitaru.adapters.pydantic_ai.durability import KitaruDurability
from pydantic_ai.durable_exec import conformance

from kitaru_zenml.authoring.agents import Invocation, Settings


class Engine:
    name = "Kitaru"

    def __init__(self, harness, granular):
        self.harness = harness
        self.settings = Settings("agent", granular_checkpoints=granular)

    def durability(self):
        return KitaruDurability("agent", lambda: self.invocation)

    async def run(self, agent, prompt):
        async def flow():
            self.invocation = Invocation(self.settings)
            return (await agent.run(prompt)).output

        self.flow = flow
        return await self._work(self.harness)

    async def recover(self, run, *, after=None):
        """A new worker gets the journal as a crash would have left it."""
        crashed, finished = self.harness.another(), 0
        history = self.harness.history
        with crashed.journal.own() as writer:
            for record in list(self.harness.journal.read())[1:]:
                if record.kind == "end" or finished == after:
                    break
                writer.append(record.kind, record.fields, record.payload())
                finished += record.kind == "done" and history.calls[record.fields["key"]].kind == "checkpoint"
        return await self._work(crashed)

    async def _work(self, harness):
        status = await asyncio.to_thread(harness.run, self.flow)
        steps = [entry for entry in harness.history.calls.values() if entry.kind == "checkpoint"]
        return conformance.EngineRun(
            harness.folder.name,
            harness.result if status == "completed" else harness.ending.error,
            units=[entry.name for entry in steps if entry.outcome and entry.outcome.kind == "done"],
            failed=[entry.name for entry in steps if entry.outcome and entry.outcome.kind == "failed"],
        )


class TestConformance(conformance.DurableEngineSuite):
    """Every case applies, so `support` lists no exception."""

    @pytest.fixture(params=[True, False], ids=["granular", "whole"])
    def engine(self, engine, request):
        return Engine(engine, request.param)
