"""Stands in for a model, so that the example needs no key."""

import json

from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

CALLS = [
    ("transfer_to_billing", {}),
    ("find_order", {"order": "A-1042"}),
    ("refund", {"order": "A-1042", "amount": 349.0}),
]


def respond(call):
    """Goes by the conversation and not by a count of its own, since a resume is a new process."""
    results = [item["output"] for item in call.input if item.get("type") == "function_call_output"]
    if len(results) < len(CALLS):
        return [function_call(*CALLS[len(results)], call_id=f"call_{len(results)}")]
    resolved = results[-1] == "refunded"
    message = "Your $349 is on its way back." if resolved else "A colleague will be in touch."
    return [assistant_message(json.dumps({"message": message, "resolved": resolved}))]


def offline_model():
    return ScriptedModel([ModelStep.respond(respond)] * (len(CALLS) + 1))
