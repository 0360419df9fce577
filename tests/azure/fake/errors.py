"""Resource Manager's errors. Clients are meant to tell them apart by `code`."""

from tests.support.fake_http import RefusalError, Reply


def reply(status, code, message="", **headers):
    return Reply(status, {"error": {"code": code, "message": message or code}}, headers)


def refusal(status, code, message):
    return RefusalError(reply(status, code, message))


def invalid(message, code="InvalidParameter"):
    return refusal(400, code, message)


def not_found(what):
    return refusal(404, "ResourceNotFound", f"The Resource '{what}' was not found.")


def throttled(retry_after_s):
    message = "Too many requests have been received."
    return reply(429, "TooManyRequests", message, **{"Retry-After": retry_after_s})


def server_error():
    return reply(500, "InternalServerError", "Encountered internal server error.")


def denied(principal, action, scope):
    message = (
        f"The client '{principal}' does not have authorization to perform action '{action}' "
        f"over scope '{scope}' or the scope is invalid."
    )
    return refusal(403, "AuthorizationFailed", message)
