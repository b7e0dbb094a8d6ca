"""Generated flows. Each is a tree of steps, which `Flow` carries out with the public API."""

import asyncio
import functools

from hypothesis import strategies as st

import kitaru
from kitaru import checkpoint

HOUR = 3600

# Few, so that equal calls meet in loops and branches. The last one's result takes a file of its own.
_words = st.sampled_from(["a", "b", "long"])
_leaves = st.one_of(
    st.tuples(st.sampled_from(["call", "async_call", "flaky", "caught", "nested", "breaks"]), _words),
    st.tuples(st.sampled_from(["submit", "race"]), st.lists(_words, min_size=2, max_size=3)),
    st.tuples(st.just("gate"), st.sampled_from(["answered", "expires"])),
    st.tuples(st.just("timer"), st.sampled_from([0, HOUR, 2 * HOUR])),
)


def _composites(steps):
    block = st.lists(steps, min_size=1, max_size=2)
    return st.one_of(
        st.tuples(st.sampled_from(["loop", "cleaned_up"]), block),
        st.tuples(st.sampled_from(["branch", "gather"]), st.tuples(block, block)),
    )


programs = st.lists(st.recursive(_leaves, _composites, max_leaves=4), min_size=2, max_size=4)


class Refused(Exception):
    pass


@checkpoint(retries=2, retry_delay=0)
def act(world, word, how="works"):
    return _effect(world, word, how)


@checkpoint
async def act_async(world, word):
    receipt = _effect(world, word, "works")
    await world.take_a_while()
    world.step("wait in a body")
    return receipt


@checkpoint(retries=1, retry_delay=0)
def parent(world, word):
    first = act(world, word)
    world.saw(("child", kitaru.idempotency_key()), first, receipt_for=word)
    return _effect(world, word, "flaky")


def _effect(world, word, how):
    key = kitaru.idempotency_key()
    count = world.effect(key)
    if how == "fails" or (how == "flaky" and count == 1) or (how == "breaks" and not world.repaired):
        raise Refused(word, key)
    return (word, key, "." * 400) if word == "long" else (word, key)


class Flow:
    """A step's site is its path through the tree, which no crash or schedule changes."""

    def __init__(self, world, program, is_async):
        self.world, self.program, self.is_async = world, program, is_async

    def __call__(self, first="first"):
        body = self.block((), [("call", first), *self.program])
        if self.is_async:
            return body
        try:
            body.send(None)
        except StopIteration as stop:
            return stop.value
        raise AssertionError("a sync flow awaited something")

    async def block(self, site, steps):
        return [await getattr(self, kind)((*site, n), given) for n, (kind, given) in enumerate(steps)]

    @staticmethod
    def needs_loop(step):
        @functools.wraps(step)
        async def on_a_loop(self, site, given):
            work = step(self, site, given)
            return await work if self.is_async or "gather" in site else asyncio.run(work)

        return on_a_loop

    async def call(self, site, word, how="works"):
        return self.world.saw(site, act(self.world, word, how), receipt_for=word)

    async def flaky(self, site, word):
        return await self.call(site, word, "flaky")

    async def breaks(self, site, word):
        # How far the other branch gets before a failure ends the flow is a matter of timing.
        return await self.call(site, word, "works" if "gather" in site else "breaks")

    async def caught(self, site, word):
        try:
            act(self.world, word, "fails")
        except Refused as error:
            return self.world.saw(site, error.args, receipt_for=word), await self.call((*site, 0), word)

    async def nested(self, site, word):
        return self.world.saw(site, parent(self.world, word), receipt_for=word)

    @needs_loop
    async def async_call(self, site, word):
        return self.world.saw(site, await act_async(self.world, word), receipt_for=word)

    async def submit(self, site, words):
        try:
            futures = [act.submit(self.world, word) for word in words]
        finally:
            self.world.run_submitted()
        return [
            self.world.saw((*site, n), future.result(), receipt_for=words[n])
            for n, future in enumerate(futures)
        ]

    @needs_loop
    async def race(self, site, words):
        tasks = [asyncio.create_task(act_async(self.world, word)) for word in words]
        # Any order is right, provided that every later worker sees the same.
        for place, next_one in enumerate(asyncio.as_completed(tasks)):
            self.world.saw((*site, "place", place), await next_one)
        return [
            self.world.saw((*site, n), task.result(), receipt_for=words[n]) for n, task in enumerate(tasks)
        ]

    async def gate(self, site, fate):
        answer = kitaru.wait("May I?", timeout=HOUR, default=None, metadata={"fate": fate})
        assert (answer is None) == (fate == "expires")
        return answer and self.world.saw(site, tuple(answer), receipt_for="May I?")

    async def timer(self, site, seconds):
        began = self.world.saw(site, kitaru.now())
        due = self.world.due.setdefault((site, began), self.world.now + seconds)
        kitaru.sleep(seconds)
        assert self.world.now >= due, "a timer ended early"

    async def loop(self, site, steps):
        return [await self.block((*site, turn), steps) for turn in range(2)]

    async def branch(self, site, blocks):
        _, key = await self.call(site, "a")
        return await self.block(site, blocks[int(key, 16) % 2])

    async def cleaned_up(self, site, steps):
        try:
            return await self.block(site, steps)
        finally:
            await self.call(site, "clean up")

    @needs_loop
    async def gather(self, site, blocks):
        return await asyncio.gather(*(self.block((*site, "gather", n), one) for n, one in enumerate(blocks)))
