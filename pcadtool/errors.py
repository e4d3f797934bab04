"""Expected failures. Each message is one line that names the cause and the remedy."""

import contextlib
import os
import traceback
from collections.abc import Iterator


class PcadError(Exception):
    """Base of every failure that a user can act on."""


class UsageError(PcadError):
    """The call itself is wrong, so no case was attempted."""


class InputError(PcadError):
    """A file, series or study cannot be used."""


class IncompleteStudyError(InputError):
    """The study lacks something that may still arrive: a series, a slice, the end of a file."""


class ModelError(PcadError):
    """A model is missing, damaged, too new or unsuited to the study."""


class OutputError(PcadError):
    """A result cannot be written or delivered. The input may be sound."""


class UnexpectedError(PcadError):
    """A fault of our own."""


BAD_CASE = (InputError, UnexpectedError)  # which say nothing of the other cases, unlike a full disk


@contextlib.contextmanager
def as_expected_errors() -> Iterator[None]:
    """Let nothing but a PcadError out."""
    try:
        yield
    except PcadError:
        raise
    except (OSError, MemoryError) as error:
        problem = getattr(error, "strerror", None) or type(error).__name__
        raise OutputError(f"{problem}; check disk space, memory and permissions, then run again") from error
    except Exception as error:
        if os.environ.get("PCADTOOL_TRACEBACK"):
            raise
        # The exception's own text could quote a header, and so a patient's name.
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise UnexpectedError(
            f"unexpected {type(error).__name__} in {place.name}; set PCADTOOL_TRACEBACK=1 and report it"
        ) from error


def reason(error: BaseException) -> str:
    """Return another library's exception as one short line."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return lines[-1][:200] if lines else type(error).__name__
