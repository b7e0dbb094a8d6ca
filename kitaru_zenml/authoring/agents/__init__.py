"""What every agent adapter needs. Nothing here imports a framework."""

from kitaru_zenml.authoring.agents.extras import needs_extra
from kitaru_zenml.authoring.agents.invocations import Invocation
from kitaru_zenml.authoring.agents.settings import CheckpointConfig, Settings
from kitaru_zenml.authoring.agents.standalone import Standalone
from kitaru_zenml.authoring.agents.streams import Relay
from kitaru_zenml.authoring.agents.units import Outcome

__all__ = ["CheckpointConfig", "Invocation", "Outcome", "Relay", "Settings", "Standalone", "needs_extra"]
