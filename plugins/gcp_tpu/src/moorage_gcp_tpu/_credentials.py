"""Who Moorage is to Google. No message from here repeats a credential."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from moorage.plugin import NoPermissionError
from moorage_gcp_tpu._errors import LOG_IN

SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)
_KEY_FIX = "Give the whole text of the account's JSON key file."


@dataclass(frozen=True)
class Identity:
    credentials: Any = field(repr=False)
    project: str | None = None

    @property
    def member(self) -> str:
        """As IAM names it. A user's credentials do not say whose they are."""
        email = getattr(self.credentials, "service_account_email", "")
        return f"serviceAccount:{email}" if "@" in email else "user:YOUR_EMAIL"

    def masked(self, text: str) -> str:
        token = self.credentials.token
        return text.replace(token, "********") if isinstance(token, str) and token else text


def identify(setting: Mapping[str, Any] | None) -> Identity:
    import google.auth.exceptions
    import google.oauth2.credentials
    import google.oauth2.service_account

    sdk: Any = google  # Only part of it has types.
    if not setting:
        try:
            return Identity(*sdk.auth.default(scopes=SCOPES))
        except google.auth.exceptions.GoogleAuthError:
            cause = "No usable application default credentials for Google Cloud were found."
            raise NoPermissionError(cause, LOG_IN) from None
    if setting["type"] == "credentials_token":
        return Identity(sdk.oauth2.credentials.Credentials(setting["credentials"].strip()))
    key = service_account_key(setting["credentials"])
    try:
        account = sdk.oauth2.service_account.Credentials
        return Identity(
            account.from_service_account_info(key, scopes=SCOPES), key.get("project_id")
        )
    except Exception:
        cause = "The private key in provider.gcp_credentials cannot be read."
        raise NoPermissionError(cause, _KEY_FIX) from None


def service_account_key(written: str | Mapping[str, Any]) -> Mapping[str, Any]:
    try:
        key = json.loads(written) if isinstance(written, str) else written
    except ValueError:
        key = None
    if not isinstance(key, Mapping) or {"client_email", "private_key", "token_uri"} - key.keys():
        raise NoPermissionError("This is not a service account's key.", _KEY_FIX)
    return key
