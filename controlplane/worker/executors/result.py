"""Checks and masks a result: what a function returns, or what a program writes to MULLIGAN_RESULT_FILE."""

import errno
import json
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue
from controlplane.worker.logs.masking import SecretMasker
from controlplane.worker.runner.results import MAX_BYTES

_MAYBE_UNSTORABLE = re.compile(r"NaN|Infinity|\\u0000|[\ud800-\udfff]")


def take_result(path: str, secrets: SecretMasker, is_sandboxed: bool) -> str | None:
    """The result as compact, masked JSON, or None if there is none. The file is removed."""
    try:
        # Without O_NONBLOCK, a pipe left under this name would hold the slot for ever.
        # A link from a sandbox would have the worker read a file that the program may not.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (os.O_NOFOLLOW if is_sandboxed else 0))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise BadValue("it is a link. Write or copy the result there.") from error
        raise BadValue(f"it cannot be read ({error.strerror}).") from error
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise BadValue("it is not a file.")
        return compact(os.read(descriptor, MAX_BYTES + 1), secrets)
    finally:
        os.close(descriptor)
        with suppress(OSError):
            Path(path).unlink()


def compact(content: bytes, secrets: SecretMasker) -> str | None:
    if len(content) > MAX_BYTES:
        raise BadValue("it is larger than 1 MiB.")
    if not content.strip():
        return None
    value = secrets.mask_json(values.load_json(content))
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if _MAYBE_UNSTORABLE.search(text):  # a walk through a large result is slow
        for found in values.unstorable(value):
            raise BadValue(str(found))
    return text
