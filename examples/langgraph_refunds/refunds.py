"""A support desk: an agent looks into a complaint, and a person approves any refund."""

import os
import re
from typing import Any

from kitaru.adapters.langgraph import KitaruGraphRunner
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import tool
from langchain_core.messages import HumanMessage
from langgraph.graph import START, MessagesState, StateGraph
from scripted import ScriptedModel

import kitaru

ORDERS = {1042: {"item": "kettle", "paid": 59.0, "delivery": "damaged in transit"}}


class Ticket(MessagesState):
    customer: str
    complaint: str


@tool
def find_order(order: int) -> dict[str, Any]:
    """What was ordered and paid, and how the delivery went."""
    print(f"Looking up order {order}")
    return ORDERS.get(order, {"error": "no such order"})


@tool
def refund(order: int, amount: float) -> str:
    """Pay an amount back to the customer."""
    # A payment provider would be given this key, in case the process dies in the middle of the call.
    print(f"Refunding ${amount:.2f} for order {order} (key {kitaru.idempotency_key()[:8]})")
    return f"refunded ${amount:.2f}"


def redact(ticket: Ticket) -> dict[str, Any]:
    print("Opening the ticket")
    return {"messages": [HumanMessage(re.sub(r"\b(?:\d[ -]?){15}\d\b", "[card]", ticket["complaint"]))]}


def reply(ticket: Ticket) -> None:
    print(f"Mailing {ticket['customer']}: {ticket['messages'][-1].text}")


clerk = create_agent(
    os.environ.get("REFUNDS_MODEL") or ScriptedModel(),
    [find_order, refund],
    system_prompt="Look the order up. Refund it if it arrived damaged. Then write two lines to the customer.",
    middleware=[HumanInTheLoopMiddleware({"refund": True})],
)
graph = StateGraph(Ticket).add_sequence([redact, ("clerk", clerk), reply]).add_edge(START, "redact").compile()

desk = KitaruGraphRunner(graph, name="desk", model_checkpoint_config={"retries": 2})

if __name__ == "__main__":
    complaint = "The kettle of order 1042 came in pieces. I paid with 4242 4242 4242 4242."
    desk.invoke({"customer": "ada@example.com", "complaint": complaint})
