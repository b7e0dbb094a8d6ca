"""A support desk: triage hands off to billing, and a large refund waits for a person."""

import os
from dataclasses import dataclass, field

from agents import Agent, RunContextWrapper, function_tool, set_tracing_disabled
from kitaru.adapters.openai_agents import KitaruRunner
from pydantic import BaseModel
from scripted import offline_model

from kitaru import flow

ORDERS = {"A-1042": {"item": "espresso machine", "paid": 349.0, "delivery": "arrived damaged"}}
REFUND_LIMIT = 100


@dataclass
class Ticket:
    customer: str
    actions: list[str] = field(default_factory=list)


class Reply(BaseModel):
    message: str
    resolved: bool


@function_tool
def find_order(ctx: RunContextWrapper[Ticket], order: str) -> dict:
    """What was bought, what it cost and how it arrived."""
    print(f"Looking up {order}")
    ctx.context.actions.append(f"looked up {order}")
    return ORDERS[order]


async def is_large(ctx: RunContextWrapper[Ticket], arguments: dict, call_id: str) -> bool:
    return arguments["amount"] > REFUND_LIMIT


@function_tool(needs_approval=is_large)
def refund(ctx: RunContextWrapper[Ticket], order: str, amount: float) -> str:
    """Pay the customer back."""
    print(f"Refunding ${amount:.2f} to {ctx.context.customer}")
    ctx.context.actions.append(f"refunded {order}")
    return "refunded"


set_tracing_disabled(True)
model = os.environ.get("SUPPORT_MODEL") or offline_model()
billing = Agent(
    "billing",
    instructions="Look the order up, and refund it in full if it arrived damaged.",
    model=model,
    tools=[find_order, refund],
    output_type=Reply,
)
triage = Agent("triage", instructions="Pass questions of money to billing.", model=model, handoffs=[billing])
desk = KitaruRunner(triage, model_checkpoint_config={"retries": 2})


@flow
def support(customer: str, request: str) -> dict:
    ticket = Ticket(customer)
    reply = desk.run_sync(request, context=ticket).final_output
    return {"reply": reply, "actions": ticket.actions}


if __name__ == "__main__":
    print(support.run("Maya", "Order A-1042 came with a cracked tank. I want my money back.").wait())
