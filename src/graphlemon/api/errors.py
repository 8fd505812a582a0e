"""Every failure leaves as the same JSON: `error`, maybe `field`, and under /api `code` and `retryable`."""

from http import HTTPStatus

from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from fastapi.requests import HTTPConnection
from starlette.exceptions import HTTPException
from starlette.routing import Route

from graphlemon.api.context import reply
from graphlemon.domain.errors import Refusal, refusal_with_status


def is_api(path: str) -> bool:
    return path == "/api" or path.startswith("/api/")


def error_response(path: str, refusal: Refusal) -> Response:
    # A message may quote a file name that is not UTF-8.
    body = {"error": refusal.message.encode(errors="replace").decode(), **refusal.extra}
    if refusal.field:
        body["field"] = refusal.field
    if is_api(path):
        body.update(code=refusal.code, retryable=refusal.retryable)
    return reply(body, refusal.status)


def handle_errors(app: FastAPI) -> None:
    for kind in (Refusal, HTTPException, RequestValidationError, WebSocketRequestValidationError, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(connection: HTTPConnection, error: Exception) -> Response:
    path = connection.scope["path"]
    response = error_response(path, _as_refusal(error))
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    if response.status_code == 405:
        # The router names only the methods of the first route with this path.
        routes = [route for route in connection.app.routes if isinstance(route, Route)]
        allowed = {
            method for route in routes if route.path_regex.match(path) for method in route.methods or ()
        }
        response.headers["allow"] = ", ".join(sorted(allowed | ({"HEAD"} if "GET" in allowed else set())))
    return response


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case HTTPException():
            return refusal_with_status(
                error.status_code, error.detail, code=HTTPStatus(error.status_code).name
            )
        case RequestValidationError() | WebSocketRequestValidationError():
            first = error.errors()[0]
            where, *names = first["loc"]
            if not names or not isinstance(names[0], str):
                return Refusal("Send a JSON object as the body, with `Content-Type: application/json`.")
            cause = first["msg"].removeprefix("Value error, ")
            code = _CODES.get(names[0], "INVALID_PARAM" if where == "body" else "INVALID_INPUT")
            return Refusal(f"{'.'.join(map(str, names))}: {cause}.", code=code, field=names[0])
    message = f"The hub failed with {type(error).__name__}. Its log has the details."
    return refusal_with_status(500, message, code="INTERNAL_ERROR")


# Fields that have a code of their own when they are missing or bad.
_CODES = {"triggered_by_bug_id": "MISSING_TRIGGER_REF", "root_cause_category": "INVALID_ROOT_CAUSE_CATEGORY"}
