"""Who Moorage is to Azure, and which subscription pays."""

from __future__ import annotations

import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from moorage.plugin import Context, NoPermissionError

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential


def find_credential(context: Context) -> TokenCredential:
    from azure.identity import DefaultAzureCredential, ManagedIdentityCredential

    # The chain logs a failure at length, and then raises the same words.
    logging.getLogger("azure.identity").setLevel(logging.ERROR)
    if context.on_head:
        # Not the chain: variables that the user sets for jobs must not change who scales.
        return ManagedIdentityCredential(client_id=context.prepared.get("client_id"), retry_total=0)
    return DefaultAzureCredential()


def find_subscription(context: Context) -> str:
    found = (
        context.config.provider.get("subscription_id")
        or context.prepared.get("subscription_id")
        or os.environ.get("AZURE_SUBSCRIPTION_ID")
        or _default_of_the_cli()
    )
    if not found:
        raise NoPermissionError(
            "No Azure subscription is chosen.",
            "Run `az login`, or set provider.subscription_id or AZURE_SUBSCRIPTION_ID.",
        )
    return str(found)


def _default_of_the_cli() -> str | None:
    folder = Path(os.environ.get("AZURE_CONFIG_DIR") or Path.home() / ".azure")
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        profile = json.loads((folder / "azureProfile.json").read_text("utf-8-sig"))
        return next((str(s["id"]) for s in profile["subscriptions"] if s.get("isDefault")), None)
    return None
