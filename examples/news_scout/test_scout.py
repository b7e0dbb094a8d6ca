"""Replays a recorded sweep, with no key, network or store. It fails when the agent is sent anything else."""

from pathlib import Path

from kitaru import testing

from scout import news_scout

SWEEP = Path(__file__).with_name("sweep.json")


def test_the_sweep_goes_as_recorded():
    outcome = testing.replay(SWEEP, news_scout)
    assert "scored 15 invented samples" in outcome.result
    assert sum(call.checkpoint == "news_scout_model_request" for call in outcome.calls) == 10


def test_the_search_still_finds_what_it_found():
    outcome = testing.replay(SWEEP, news_scout, live=["search_news_tool"])
    searches = [call for call in outcome.calls if call.is_live]
    assert len(searches) == 6
    assert all(call.value == call.recorded for call in searches)
