"""Google's refusals, in the shapes that its APIs send."""

from tests.support.fake_http import RefusalError, Reply

_RPC = "type.googleapis.com/google.rpc"


def reply(code, message, *, reason=None, status=None, details=()):
    """Compute gives a `reason`; the newer APIs give a `status`."""
    error = {"code": code, "message": message}
    if reason:
        error["errors"] = [{"message": message, "domain": "global", "reason": reason}]
    if status:
        error["status"] = status
    if details:
        error["details"] = list(details)
    return Reply(code, {"error": error})


def refusal(api, code, message):
    reason, status = {
        400: ("invalid", "INVALID_ARGUMENT"),
        401: ("authError", "UNAUTHENTICATED"),
        403: ("forbidden", "PERMISSION_DENIED"),
        404: ("notFound", "NOT_FOUND"),
        409: ("alreadyExists", "ALREADY_EXISTS"),
        412: ("conditionNotMet", "FAILED_PRECONDITION"),
        503: ("backendError", "UNAVAILABLE"),
    }[code]
    shape = {"reason": reason} if api == "compute" else {"status": status}
    return RefusalError(reply(code, message, **shape))


def not_found(api, path):
    return refusal(api, 404, f"The resource '{path}' was not found")


def denied(api, permission, project):
    if api == "compute":
        return refusal(api, 403, f"Required '{permission}' permission for 'projects/{project}'")
    return refusal(api, 403, f"Permission '{permission}' denied on 'projects/{project}'")


def disabled(api, project):
    about = {"service": f"{api}.googleapis.com", "consumer": f"projects/{project}"}
    info = {"@type": f"{_RPC}.ErrorInfo", "reason": "SERVICE_DISABLED", "metadata": about}
    message = f"This API has not been used in project {project} before or it is disabled."
    reason = "accessNotConfigured" if api == "compute" else None
    return RefusalError(
        reply(403, message, reason=reason, status="PERMISSION_DENIED", details=[info])
    )


def rate_limit(api):
    message = (
        "Quota exceeded for quota metric 'Requests' and limit 'Requests per minute' of service "
        f"'{api}.googleapis.com'."
    )
    details = [{"@type": f"{_RPC}.ErrorInfo", "reason": "RATE_LIMIT_EXCEEDED"}]
    if api == "compute":
        return reply(403, message, reason="rateLimitExceeded", details=details)
    return reply(429, message, status="RESOURCE_EXHAUSTED", details=details)


def tpu_quota(zone):
    message = f"Quota limit 'TPUV4CoresPerProjectPerZone' has been exceeded in zone {zone}."
    details = [{"@type": f"{_RPC}.QuotaFailure", "violations": [{"description": message}]}]
    return RefusalError(reply(429, message, status="RESOURCE_EXHAUSTED", details=details))


def unavailable(api):
    return refusal(api, 503, "The service is currently unavailable.").reply
