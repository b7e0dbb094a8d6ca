"""An execution of its own, for an agent that is run outside any flow."""

from __future__ import annotations

import asyncio
import sys
import traceback
import warnings
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from kitaru_zenml.authoring.flows import Flow, flow
from kitaru_zenml.engine import scopes, tasks
from kitaru_zenml.engine.values import stop_if_importing
from kitaru_zenml.errors import KitaruSerializationError
from kitaru_zenml.runtime.launching import programs
from kitaru_zenml.runtime.launching.programs import Program

Options = dict[str, Any]
Drive = Callable[[Coroutine[Any, Any, Any]], Any]


@dataclass
class _Attendance:
    """The caller, who is waiting in this process for the framework's own result."""

    # Their own objects, so that they see what tools change. Good for one pass: a resume starts from copies.
    given: tuple[Any, Options] | None
    drive: Drive
    result: Any = None


class Standalone:
    """The flow of one wrapped agent. The wrapper must give `program` as its `__kitaru_program__`.

    Args:
        owner: The wrapper. A resume finds it by the module-level variable that holds it.
        start: Begins a run inside a flow.
        output_of: The part of the framework's result that is the execution's result.
        result_of: The framework's result, if another process finished the run and only that part is known.
    """

    def __init__(
        self,
        owner: object,
        name: str,
        start: Callable[[Any, Options], Coroutine[Any, Any, Any]],
        output_of: Callable[[Any], Any],
        result_of: Callable[[Any], Any],
    ) -> None:
        self._owner, self._name = owner, name
        self._start, self._output_of, self._result_of = start, output_of, result_of
        self._made_in = _calling_modules()

    @property
    def is_needed(self) -> bool:
        return scopes.active.get() is None

    @property
    def program(self) -> Program:
        program: Program = getattr(self._flow(_Attendance(None, tasks.run), self._home()), programs.ATTRIBUTE)
        return program

    def run_sync(self, prompt: Any, options: Options, drive: Drive) -> Any:
        """`drive` runs a coroutine to its end, on the loop that the framework would use."""
        return self._launcher(prompt, options, drive)()

    async def run(self, prompt: Any, options: Options) -> Any:
        from kitaru_zenml.runtime.workers.threads import in_background

        # The worker blocks a thread, but the agent stays on this loop, to which its clients belong.
        loop = asyncio.get_running_loop()
        launch = self._launcher(
            prompt, options, lambda run: asyncio.run_coroutine_threadsafe(run, loop).result()
        )
        return await asyncio.wrap_future(in_background(launch))

    def _launcher(self, prompt: Any, options: Options, drive: Drive) -> Callable[[], Any]:
        stop_if_importing()
        home = self._home()
        if home is None:
            warnings.warn(
                f"Agent {self._name} is recorded, but no other process can resume it: it is in no "
                "module-level variable. Put it in one, or run it in a @flow.",
                stacklevel=4,
            )
        attendance = _Attendance((prompt, options), drive)
        own_flow = self._flow(attendance, home)

        def launch() -> Any:
            try:
                handle = own_flow.run(prompt, options)
            except KitaruSerializationError as error:
                raise KitaruSerializationError(
                    f"{error}. A resume of agent {self._name} would need it. Run the agent in a @flow, and "
                    "make that value there."
                ) from None
            output = handle.wait()
            return attendance.result or self._result_of(output)

        return launch

    def _flow(self, attendance: _Attendance, home: tuple[str, str] | None) -> Flow[[Any, Options], Any]:
        def run_agent(prompt: Any, options: Options) -> Any:
            given, attendance.given = attendance.given or (prompt, options), None
            attendance.result = attendance.drive(self._start(*given))
            return self._output_of(attendance.result)

        run_agent.__name__ = self._name
        run_agent.__module__, run_agent.__qualname__ = home or ("__main__", f"<agent {self._name}>")
        return flow(run_agent)

    def _home(self) -> tuple[str, str] | None:
        """The module and the name of a variable that holds the wrapper."""
        for module in dict.fromkeys([*self._made_in, *_calling_modules()]):
            for name, value in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
                if value is self._owner:
                    return module, name
        return None


def _calling_modules() -> list[str]:
    return [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())]
