"""The flow under test. Each run of a body makes a new receipt, so a result tells which run it came from."""

import asyncio
import os
import uuid
from pathlib import Path

import killer

import kitaru
from kitaru import checkpoint, flow, memory

HERE = Path(__file__).resolve().parent
REFUSALS = 2


def note(order, *words):
    with (HERE / f"{order}.ledger").open("a") as ledger:
        ledger.write(" ".join([*words, str(os.getpid())]) + "\n")


def act(order, label):
    receipt = uuid.uuid4().hex
    killer.moment()
    note(order, "ran", label, receipt, kitaru.idempotency_key())
    killer.moment()
    return {"label": label, "receipt": receipt}


def saw(order, result):
    note(order, "saw", result["label"], result["receipt"], "-")
    return result


@checkpoint
def pay(order, label, after=None):
    return act(order, label)


@checkpoint
async def pack(order, label):
    await asyncio.sleep(0.002)
    return act(order, label)


@checkpoint(retries=REFUSALS, retry_delay=0.01)
def flaky(order, label, after):
    result = act(order, label)
    if (HERE / f"{order}.ledger").read_text().count(f"refused {label} ") < REFUSALS:
        note(order, "refused", label, "-", "-")
        raise ConnectionError("try again")
    return result


@checkpoint
async def slow(order, label, after):
    """Long enough to be published as running, and then again as completed."""
    await asyncio.sleep(0.7)
    return act(order, label)


@checkpoint
def close(order, label, results, answers):
    return act(order, label) | {"results": results, "answers": answers}


@flow
async def fulfil(order):
    killer.enter("elsewhere")
    results = [saw(order, pay(order, "pay0"))]
    for number in (1, 2):
        results.append(saw(order, pay(order, f"pay{number}", after=results[-1])))
    results.append(saw(order, flaky(order, "flaky", after=results[-1])))
    answers = [kitaru.wait(name="first", schema=str, metadata={"order": order})]
    memory.set(order, results[0]["receipt"])

    async def packed(label):
        return saw(order, await pack(order, label))

    results += await asyncio.gather(packed("pack0"), packed("pack1"))
    futures = [pay.submit(order, f"ship{number}") for number in range(2)]
    results += [saw(order, future.result()) for future in futures]
    results.append(saw(order, await slow(order, "slow", after=results[0])))
    answers.append(kitaru.wait(name="second", schema=str))
    return saw(order, close(order, "close", results, answers))
