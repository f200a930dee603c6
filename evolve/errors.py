"""The two ways a job can end badly, which are the command line's two failing exit statuses."""


class EvolveError(Exception):
    """A failure whose message is written for the user: where, the cause, and the fix."""


class InputError(EvolveError):
    """Something the user gave is wrong, and trying again unchanged cannot help. Exit status 2."""


class RunError(EvolveError):
    """The work stopped and the same command resumes it. Exit status 1."""


class ContextOverflow(InputError):
    """A prompt is longer than the model's context. A proposed strategy that causes this is invalid."""
