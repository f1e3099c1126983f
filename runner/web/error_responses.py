"""Convert exceptions to HTTP responses. Every error response has the body `{"error": TEXT}`."""

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from runner.errors import InvalidError, RunnerError
from runner.json_data import to_json
from runner.runtime.run_lock import RunLockedError
from runner.secrets import SECRETS


class OutsideFolderError(InvalidError):
    """A file is outside the served folder."""


class NotFoundError(InvalidError):
    """The run does not exist."""


class ConflictError(InvalidError):
    """The state of the run, or of the pending request, does not allow this action."""


def error_response(status: int, message: str) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    body = to_json({"error": SECRETS.redact(message)})
    return Response(body, status, headers, media_type="application/json")


async def handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RunnerError):
        return error_response(_choose_status(error), str(error))
    if isinstance(error, RequestValidationError):
        return error_response(400, _describe_validation_error(request, error))
    if isinstance(error, HTTPException):
        return error_response(error.status_code, f"{str(error.detail).lower()}; /api/openapi.json describes the API")
    return error_response(500, "this is a bug in the runner; please report it with the output of `runner ui`")


def _choose_status(error: RunnerError) -> int:
    match error:
        case OutsideFolderError():
            return 403
        case NotFoundError():
            return 404
        case ConflictError() | RunLockedError():
            return 409
        case InvalidError():
            return 400
        case _:
            return 503


def _describe_validation_error(request: Request, error: RequestValidationError) -> str:
    parts = []
    for detail in error.errors():
        location = ".".join(map(str, detail["loc"]))
        parts.append(f"`{location}`: {detail['msg']}")
    if request.method == "POST":
        parts.append("the body must be sent as application/json")
    return f"the request is not valid: {'; '.join(parts)}"
