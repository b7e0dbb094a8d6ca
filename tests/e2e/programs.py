"""Flows that the tests of several files run."""


def gated(options=""):
    """A flow with a call on either side of a gate, which gets these keywords. It returns the answer."""
    return f"""
    @checkpoint
    def act(name):
        return effect(name)

    @flow
    def job():
        act("before")
        answer = kitaru.wait("Ship it?", {options})
        act("after")
        return answer
"""
