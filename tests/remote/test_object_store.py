"""The local orchestrator, with a ZenML server and the journal in S3."""

import re

from .services.proxy import slow_proxy


def test_a_flow_pauses_and_resumes(connected, use_stack, s3):
    stack = use_stack()
    connected.script("""
        @checkpoint
        def work(name):
            return effect(name)

        @flow
        def job():
            return work("before"), kitaru.wait(name="go", schema=int), work("after")
    """)
    exec_id = connected.run().exec_id
    assert connected.get(exec_id)["status"] == "paused"

    assert connected.answer(exec_id, 7)["status"] == "completed"

    assert connected.effects == ["before", "after"]
    assert any("/segments/" in key for key in s3.objects(stack))


def test_resuming_a_thousand_checkpoints_reads_them_side_by_side(connected, use_stack, s3):
    connected.script("""
        from kitaru_zenml.backend.steps.step_runs import StepRuns

        StepRuns.publish = lambda *_: None  # a thousand steps would take minutes, and replay reads none

        @checkpoint
        def work(number):
            return effect(str(number)).rjust(4000)  # too large to be kept in memory

        @flow
        def job():
            total = sum(int(work(number)) for number in range(1000))
            kitaru.wait(name="go")
            return total
    """)
    with slow_proxy(s3.url, delay=0) as proxy:
        use_stack(s3_url=proxy.url)
        exec_id = connected.run().exec_id
        proxy.requests.clear()
        proxy.delay = 0.05
        execution = connected.answer(exec_id, True)
    reads = [others for request, others in proxy.requests if re.match(r"(GET|HEAD) .*/segments/", request)]

    assert execution["result"] == sum(range(1000))
    assert len(connected.effects) == 1000
    assert 1000 <= len(reads) < 1100, "each segment is read once"
    assert reads.count(0) < 100, "too many reads had no other beside them"


def test_a_lease_can_be_read_while_it_is_renewed(connected, use_stack):
    stack = use_stack()
    connected.python(f"""
        from concurrent.futures import ThreadPoolExecutor
        from kitaru_zenml.backend import stacks
        from kitaru_zenml.backend.stores import storage

        [store] = stacks.find({stack!r}).components["artifact_store"]
        files = storage.folder(storage.artifact_store(store.id), "journal")
        files.write("lease", b"x")
        with ThreadPoolExecutor() as pool:
            writing = pool.submit(lambda: [files.write("lease", b"x" * size + b"!") for size in range(100)])
            while not writing.done():
                assert (lease := files.read("lease")) == b"x" or lease.endswith(b"!"), lease
    """)
