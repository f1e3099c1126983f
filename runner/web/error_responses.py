"""Every refusal is a status and `{"error": TEXT}`."""

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from runner.errors import InvalidError, RunnerError
from runner.json_data import to_json
from runner.runtime.run_lock import RunLockedError
from runner.secrets import SECRETS


class OutsideError(InvalidError):
    """A file does not lie in the served folder."""


class MissingError(InvalidError):
    """There is no such run or event."""


class ConflictError(InvalidError):
    """The run or the question is in no state for this."""


_STATUSES = {OutsideError: 403, MissingError: 404, ConflictError: 409, RunLockedError: 409, InvalidError: 400}


def refusal(status: int, message: str) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return Response(to_json({"error": SECRETS.redact(message)}), status, headers, "application/json")


async def answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RunnerError):
        return refusal(next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503), str(error))
    if isinstance(error, RequestValidationError):
        faults = (f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}" for fault in error.errors())
        mend = "; a body is sent as application/json" * (request.method == "POST")
        return refusal(400, f"the request does not fit: {'; '.join(faults)}{mend}")
    if isinstance(error, HTTPException):
        return refusal(error.status_code, f"{str(error.detail).lower()}; /api/openapi.json describes the API")
    return refusal(500, "this is a fault of the runner itself; please report what `runner ui` has printed")
