"""The local orchestrator, with a ZenML server and the journal in S3."""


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
