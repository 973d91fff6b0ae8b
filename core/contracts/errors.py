"""Errors whose text is meant for the user."""

import errno
import traceback


class UserError(Exception):
    """A bad file, setting or request.

    The text is one line that names the cause and, where there is one, the remedy. It is printed and
    logged, so it may name a file, row, column or option but never a value from a patient's record.
    """

    exit_status = 1


class Unconfirmed(UserError):
    """A request is in the log and will be carried out, but the workers were not seen to finish it."""

    exit_status = 3


class Outage(UserError):
    """Something that the work needs is away. A command gives up; a worker waits and tries again."""


def describe_crash(error: BaseException) -> str:
    """An unexpected error's type and place. Its message is left out, since it may quote a record."""
    frames = traceback.extract_tb(error.__traceback__)
    places = " < ".join(f"{frame.filename.rpartition('/')[2]}:{frame.lineno}" for frame in frames[:-6:-1])
    # Such a message names only modules and libraries, and says what to install.
    kind = f"{type(error).__name__} ({error})" if _is_missing_library(error) else type(error).__name__
    return f"{kind} at {places}"


def _is_missing_library(error: BaseException) -> bool:
    return isinstance(error, ImportError) or (isinstance(error, OSError) and "libgomp" in str(error))


def describe_os_error(error: OSError) -> str | None:
    """One line for a full disk or for an error that names its file. Any other may quote a record."""
    # Libraries in other languages give only the text.
    for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if error.errno == number or f"(os error {number})" in str(error):
            where = f"{error.filename}: " if error.filename else ""
            cause = "a file would pass the size limit" if number == errno.EFBIG else "the disk is full"
            return f"{where}{cause}: free some space, in the temporary folder too, and run it again"
    return None if error.filename is None else f"{error.filename}: {error.strerror}"
