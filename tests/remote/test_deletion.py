"""Deleting, with a ZenML server and the journal in S3."""

import json

ROWS = """
    import json, sys
    from kitaru_zenml.backend.connection import client

    versions = client().list_artifact_versions(uri=f"contains:/{sys.argv[1]}/", size=100).items
    print(json.dumps([version.uri for version in versions]))
"""


def test_a_prune_leaves_nothing_but_what_a_replay_uses(connected, use_stack, s3):
    stack = use_stack()
    connected.script(
        """
        from zenml import step

        @step
        def prepare() -> str:
            return effect("prepared")

        @checkpoint
        def finish(data):
            return data * 200_000

        @flow
        def pruned():
            return len(finish(prepare()))
    """,
        "pruned.run()",
    )
    original = connected.run().exec_id
    replay = connected.json("executions", "replay", original, "--from", "finish")["exec_id"]
    assert any("/claims/" in uri for uri in json.loads(connected.python(ROWS, stack).stdout))

    assert connected.json("executions", "delete", original)["deleted"]

    assert not any(original in key for key in s3.objects(stack))
    assert connected.json("artifacts", "get", replay, "prepare")["value"] == "prepared"

    [done] = connected.json("executions", "prune", "--older-than", "0s", "--flow", "pruned")

    assert (done["exec_id"], done["deleted"]) == (replay, True)
    assert list(s3.objects(stack)) == []
    assert json.loads(connected.python(ROWS, stack).stdout) == []
    assert connected.effects == ["prepared"]
