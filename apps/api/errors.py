"""Turns what services raise into drf-standardized-errors' answers."""

import logging
from typing import Any

from django.core.exceptions import PermissionDenied, TooManyFieldsSent
from django.db import InterfaceError, OperationalError
from django.http import Http404
from drf_standardized_errors.handler import ExceptionHandler
from rest_framework import exceptions
from rest_framework.response import Response

from apps.configuration.services.policies import StaleRevision
from apps.jobs.services.admission import QueueFull
from controlplane.core.parsing.errors import Conflict, Invalid

logger = logging.getLogger(__name__)

_MOST_ERRORS = 1000
_NO_DATABASE = (
    "The database is not available. Try again shortly; if it lasts, check the server's MULLIGAN_DATABASE_URL."
)


def _answer(status: int, detail: str, code: str, wait: int | None = None) -> exceptions.APIException:
    error: Any = exceptions.APIException(detail, code)
    error.status_code, error.wait = status, wait
    return error  # type: ignore[no-any-return]


class Handler(ExceptionHandler):
    def convert_known_exceptions(self, exc: Exception) -> Exception:
        match exc:
            case Invalid():
                return exceptions.ValidationError()
            case StaleRevision():
                return _answer(412, str(exc), exc.code)
            case QueueFull():
                return _answer(429, str(exc), exc.code, wait=5)
            case Conflict():
                return _answer(409, str(exc), exc.code)
            case Http404():
                return exceptions.NotFound(str(exc) or None)
            case PermissionDenied():
                return exceptions.PermissionDenied(str(exc) or None)
            case TooManyFieldsSent():
                return exceptions.ParseError("The URL has too many parameters.")
            case OperationalError() | InterfaceError():
                return _answer(503, _NO_DATABASE, "database_unavailable", wait=5)
        return exc

    def report_exception(self, exc: exceptions.APIException, response: Response) -> None:
        if isinstance(self.exc, OperationalError | InterfaceError):
            logger.warning("Cannot use the database: %s", " ".join(str(self.exc).split()))
        else:
            super().report_exception(exc, response)

    def format_exception(self, exc: exceptions.APIException) -> dict[str, Any]:
        if not isinstance(self.exc, Invalid):
            return super().format_exception(exc)
        found = self.exc.errors
        errors = [
            {"code": error.code, "detail": str(error), "attr": error.field or "non_field_errors"}
            for error in found[:_MOST_ERRORS]
        ]
        if len(found) > _MOST_ERRORS:
            more = f"{len(found) - _MOST_ERRORS:,} more faults are not listed."
            errors.append({"code": "too_many_faults", "detail": more, "attr": "non_field_errors"})
        return {"type": "validation_error", "errors": errors}
