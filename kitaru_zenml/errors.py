"""Every error that Kitaru raises. All derive from `KitaruError`."""

from __future__ import annotations


class KitaruError(Exception):
    """The root of Kitaru's errors."""


class KitaruUsageError(KitaruError, ValueError):
    """A call or a command was given something that it cannot take."""


class KitaruNotFoundError(KitaruUsageError, LookupError):
    """Nothing has the given name or id."""


class KitaruWaitValidationError(KitaruUsageError):
    """An answer does not fit its gate's schema. The gate stays open."""


class KitaruSerializationError(KitaruUsageError):
    """A value cannot be stored so that it comes back the same, or cannot be rebuilt here."""


class KitaruContextError(KitaruError, RuntimeError):
    """Something was called in a place where it cannot be durable."""


class KitaruStateError(KitaruError, RuntimeError):
    """The execution's status does not allow the operation."""


class KitaruOwnershipError(KitaruStateError):
    """Another worker owns the execution, or has taken it over."""


class KitaruTimeoutError(KitaruStateError, TimeoutError):
    """The execution did not end within the time that the caller would wait. It goes on."""


class KitaruWaitTimeoutError(KitaruError, TimeoutError):
    """A gate with no default was not answered in time."""


class KitaruPausedError(KitaruStateError):
    """The execution is paused, so it has no result yet."""

    def __init__(self, message: str, exec_id: str = "") -> None:
        super().__init__(message)
        self.exec_id = exec_id


class KitaruRuntimeError(KitaruError, RuntimeError):
    """Something went wrong while an execution ran."""


class KitaruExecutionError(KitaruRuntimeError):
    """An execution ended with no result. If the flow raised, its exception is the cause."""

    def __init__(self, message: str, exec_id: str = "", status: str = "failed") -> None:
        super().__init__(message)
        self.exec_id = exec_id
        self.status = status


class KitaruDivergenceError(KitaruExecutionError):
    """The flow no longer makes the calls that its journal holds. The execution stays as it was."""


class KitaruLimitError(KitaruRuntimeError):
    """An execution has made too many calls, or nested them too deeply."""


class KitaruBackendError(KitaruRuntimeError):
    """ZenML or the artifact store failed."""


class KitaruJournalError(KitaruBackendError):
    """A journal is absent, damaged or of a newer format."""
