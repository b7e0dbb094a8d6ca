"""KitaruRunner across processes, where nothing of a run survives in memory."""

APP = """
from dataclasses import dataclass, field
from agents import Agent, GuardrailFunctionOutput, RunContextWrapper, function_tool
from agents import input_guardrail, output_guardrail
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from kitaru.adapters.openai_agents import KitaruRunner

@dataclass
class Basket:
    owner: str
    items: list = field(default_factory=list)

@function_tool
def add(ctx: RunContextWrapper[Basket]) -> str:
    ctx.context.items.append("tea")
    return effect("added")

@function_tool(needs_approval=True)
def pay(ctx: RunContextWrapper[Basket]) -> str:
    return effect(f"{ctx.context.owner} paid for {ctx.context.items}")

@function_tool(needs_approval=True)
def ship(ctx: RunContextWrapper[Basket]) -> str:
    return effect(f"shipped to {ctx.context.owner}")

def agent(name, calls, **options):
    def respond(call):
        outputs = [item["output"] for item in call.input if "output" in item]
        turn = len(outputs)
        effect(f"{name} {turn + 1}")
        if turn < len(calls):
            return [function_call(*calls[turn], call_id=f"{name}-{turn}")]
        return [assistant_message(", ".join(outputs))]

    return Agent(name, model=ScriptedModel([ModelStep.respond(respond)] * 9), **options)

def guard(name):
    return lambda ctx, agent, text: GuardrailFunctionOutput(effect(name), False)

courier = agent("courier", [("ship", {})], tools=[ship])
clerk = agent(
    "clerk",
    [("add", {}), ("pay", {}), ("courier", {"input": "go"})],
    tools=[add, pay, courier.as_tool("courier", "Ships")],
    input_guardrails=[input_guardrail(guard("checked input"))],
    output_guardrails=[output_guardrail(guard("checked output"))],
)

@flow
def job():
    return KitaruRunner(clerk).run_sync("go", context=Basket("bob")).final_output
"""


def test_approvals_come_from_other_processes_with_a_context_guardrails_and_a_nested_agent(project):
    project.script(APP)
    exec_id = project.run().exec_id
    assert project.counts == dict.fromkeys(["checked input", "clerk 1", "added", "clerk 2"], 1)
    gate = project.answer(exec_id, True)["pending_wait"]
    assert gate["metadata"]["agent"] == "courier"
    execution = project.answer(exec_id, True, "--wait", gate["name"])

    tools = ["added", "bob paid for ['tea']", "shipped to bob"]
    assert (execution["status"], execution["result"]) == ("completed", ", ".join(tools))
    requests = ["clerk 1", "clerk 2", "clerk 3", "clerk 4", "courier 1", "courier 2"]
    assert project.counts == dict.fromkeys([*tools, *requests, "checked input", "checked output"], 1)
