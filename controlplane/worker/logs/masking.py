"""Hides the values of `pass_env` in results and error messages. Logs are masked as they stream, in `output`."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from controlplane.core.outcomes import Raised
from controlplane.core.parsing.values import storable
from controlplane.worker.logs.output import MASK

_MASK = MASK.decode()
_CUT_SHORT = range(60, 3, -1)  # how much of a value `quote` may leave before its dots
_LONGEST_MESSAGE = 2000
_LONGEST_TRACEBACK = 16 * 1024


class SecretMasker:
    def __init__(self, secrets: Iterable[str]) -> None:
        given = [secret for secret in secrets if secret]
        self.spellings = sorted({text for secret in given for text in _spellings(secret)}, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, self.spellings))) if given else None
        self._data: list[Any] = []  # for a secret that is itself JSON, such as a PIN or a key file
        for secret in given:
            with suppress(ValueError, RecursionError):
                if (parsed := json.loads(secret)) and type(parsed) in (int, float, list, dict):
                    self._data.append(parsed)

    def mask_text(self, text: str) -> str:
        text = self._mask(text)
        for spelling in self.spellings if "..." in text else ():
            for length in _CUT_SHORT:
                text = text.replace(f"{spelling[:length]}...", f"{_MASK}...")
        return text

    def mask_exception(self, raised: Raised) -> Raised:
        """It is shortened only after masking, or the cut could leave a part of a secret."""
        message, traceback = (storable(self.mask_text(text)) for text in (raised.message, raised.traceback))
        return replace(
            raised, message=_shortened(message, _LONGEST_MESSAGE), traceback=_shortened(traceback, _LONGEST_TRACEBACK)
        )

    def mask_json(self, value: Any) -> Any:
        if self._pattern is None:
            return value
        if isinstance(value, str):
            return self._mask(value)
        if any(type(value) is type(secret) and value == secret for secret in self._data):
            return _MASK
        if isinstance(value, list):
            return [self.mask_json(child) for child in value]
        return self._mask_object(value) if isinstance(value, dict) else value

    def _mask_object(self, value: dict[str, Any]) -> dict[str, Any]:
        """Keys that masking makes equal are numbered, so that no value is lost."""
        masked: dict[str, Any] = {}
        for key, child in value.items():
            name = stem = self._mask(key)
            count = 1
            while name != key and (name in masked or name in value):
                count += 1
                name = f"{stem} ({count})"
            masked[name] = self.mask_json(child)
        return masked

    def _mask(self, text: str) -> str:
        return self._pattern.sub(_MASK, text) if self._pattern else text


def _spellings(secret: str) -> set[str]:
    plain = {secret, secret.strip()}
    escaped = {json.dumps(text, ensure_ascii=only_ascii)[1:-1] for text in plain for only_ascii in (True, False)}
    for text in plain:  # as Python's repr has it, which escapes single quotes only if there are double ones too
        written = {repr(f'{text}"')[1:-2], repr(os.fsencode(f'{text}"'))[2:-2]}
        escaped |= written | {each.replace("\\'", "'") for each in written}
    with suppress(ValueError):  # a script may paste it between quotes, where its backslashes become escapes
        plain.add(json.loads(f'"{secret}"'))
    return (plain | escaped | {text.replace("/", "\\/") for text in escaped}) - {""}


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 3]} ... {text[2 - most // 2 :]}"
