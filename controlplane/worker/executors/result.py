"""Reads the JSON result that a program may write to MULLIGAN_RESULT_FILE."""

import json
import os
import stat
from contextlib import suppress
from pathlib import Path

from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue
from controlplane.worker.logs.masking import SecretMasker

MAX_BYTES = 64 * 1024


def take_result(path: str, secrets: SecretMasker) -> str | None:
    """The result as compact, masked JSON, or None if there is none. The file is removed."""
    try:
        # Without O_NONBLOCK, a pipe left under this name would hold the slot for ever.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise BadValue(f"it cannot be read ({error.strerror}).") from error
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise BadValue("it is not a file.")
        return _compact(os.read(descriptor, MAX_BYTES + 1), secrets)
    finally:
        os.close(descriptor)
        with suppress(OSError):
            Path(path).unlink()


def _compact(content: bytes, secrets: SecretMasker) -> str | None:
    if len(content) > MAX_BYTES:
        raise BadValue("it is larger than 64 KiB.")
    if not content.strip():
        return None
    value = secrets.mask_json(values.load_json(content))
    for found in values.unstorable(value):
        raise BadValue(str(found))
    return json.dumps(value, separators=(",", ":"))
