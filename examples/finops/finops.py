"""Finds idle cloud resources, and asks a person before it switches off the expensive ones."""

import csv
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

import kitaru
from kitaru import checkpoint, flow

USAGE = Path(__file__).with_name("usage.csv")
IDLE_BELOW_PERCENT = 5
APPROVAL_ABOVE_USD = 1000


class Resource(BaseModel):
    name: str
    team: str
    peak_load_percent: int
    monthly_usd: Decimal


class Plan(BaseModel):
    stop: list[str]
    saving_usd: Decimal


class Decision(BaseModel):
    approved: bool
    approver: str


@checkpoint(retries=2)
def read_usage(team: str) -> list[Resource]:
    """Stands for a slow query of the billing export."""
    print(f"Reading the usage of team {team}")
    with USAGE.open(newline="") as file:
        return [Resource.model_validate(row) for row in csv.DictReader(file) if row["team"] == team]


@checkpoint(type="llm_call")
def draft_plan(resources: list[Resource]) -> Plan:
    """Stands for a model call, which costs money and may answer differently each time."""
    print(f"Drafting a plan for {len(resources)} resources")
    idle = [resource for resource in resources if resource.peak_load_percent < IDLE_BELOW_PERCENT]
    return Plan(stop=[one.name for one in idle], saving_usd=sum(one.monthly_usd for one in idle))


@checkpoint(retries=2)
def stop_resource(name: str, approver: str) -> str:
    """Stands for a cloud API call. With the key, the API can ignore a request that comes twice."""
    print(f"Stopping {name} for {approver} (request {kitaru.idempotency_key()})")
    return name


@flow
def trim_cloud_spend(team: str) -> str:
    plan = draft_plan(read_usage(team))
    approver = "the spending policy"
    if plan.saving_usd > APPROVAL_ABOVE_USD:
        decision = kitaru.wait(
            f"Stop {len(plan.stop)} idle resources to save ${plan.saving_usd:,} a month?",
            schema=Decision,
            name="approve_plan",
            metadata={"resources": plan.stop},
        )
        if not decision.approved:
            return f"Nothing was stopped: {decision.approver} declined."
        approver = decision.approver
    stopped = [stop_resource(name, approver) for name in plan.stop]
    return f"Stopped {len(stopped)} resources, saving ${plan.saving_usd:,} a month."


if __name__ == "__main__":
    print(trim_cloud_spend.run("search").wait())
