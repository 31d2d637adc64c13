"""The Idempotency-Key header, by which a request that is sent again takes effect once."""

import hashlib
import json

from apps.common.inputs import short_text
from controlplane.core.parsing.errors import BadValue, Conflict, FieldErrors, quote


def digest_for(key: str, request: object) -> str:
    """Checks the key, and returns what a repeat of the request must match."""
    errors = FieldErrors()
    with errors.at("Idempotency-Key"):
        if not short_text(255)(key).strip():
            raise BadValue("The header is empty. Give a key that is unique to this submission, or leave it out.")
    errors.raise_any()
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()


def reused(key: str, what: str) -> Conflict:
    return Conflict(
        f"The Idempotency-Key {quote(key)} was used for {what}, with another body.", "idempotency_key_reused"
    )
