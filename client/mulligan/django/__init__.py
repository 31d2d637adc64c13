"""The backend for Django's tasks. Only Django imports this, by the name in the TASKS setting."""

from mulligan.django.backend import MulliganBackend
from mulligan.django.results import AttemptFailed, JobStopped

__all__ = ["AttemptFailed", "JobStopped", "MulliganBackend"]
