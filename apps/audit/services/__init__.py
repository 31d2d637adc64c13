"""Writing the audit log."""

from apps.audit.services.recording import fields_of, record, record_each
from apps.audit.services.states import Secret

__all__ = ["Secret", "fields_of", "record", "record_each"]
