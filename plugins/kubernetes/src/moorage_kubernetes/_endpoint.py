"""Where the API server is, and who we are to it."""

from __future__ import annotations

import logging
import os
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from moorage.plugin import Context, NoPermissionError

_POD_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Endpoint:
    url: str
    namespace: str
    tls: ssl.SSLContext
    authorization: Callable[[], str | None] = field(repr=False)
    """Returns the header's value, renewed if it has expired."""
    authorities: str = ""
    server_name: str | None = None
    proxy: str | None = None

    def headers(self) -> dict[str, str]:
        value = self.authorization()
        return {"User-Agent": "moorage", **({"Authorization": value} if value else {})}


def find_endpoint(context: Context) -> Endpoint:
    if context.on_head:
        return _as_controller(context.prepared)
    try:
        return _as_user(context.config.provider)
    except NoPermissionError:
        raise
    except Exception as error:  # The loader lets the errors of YAML, files and TLS through.
        # A YAML error goes on to quote the file, which holds credentials.
        said = str(error).partition("\n")[0]
        raise NoPermissionError(
            f"Could not load the kubeconfig: {said}",
            "Check that `kubectl get pods` works, and provider.kubeconfig and provider.context.",
        ) from None


def _as_controller(login: Mapping[str, Any]) -> Endpoint:
    if login.get("format") != 1:
        raise NoPermissionError("The controller has no Kubernetes login.", "Run `moorage up`.")
    host = os.environ.get("KUBERNETES_SERVICE_HOST", "kubernetes.default.svc")
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    return Endpoint(
        f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        login["namespace"],
        _tls(login["authorities"]),
        lambda: f"Bearer {login['token']}",
    )


def _as_user(provider: Mapping[str, Any]) -> Endpoint:
    # The typed APIs take seconds to import and refuse valid manifests, so only the loader is used.
    from kubernetes import client, config  # type: ignore[import-untyped,unused-ignore]
    from kubernetes.client import rest  # type: ignore[import-untyped,unused-ignore]

    sdk: Any = config
    found: Any = client.Configuration()
    paths = provider.get("kubeconfig") or os.environ.get("KUBECONFIG") or "~/.kube/config"
    if any(os.path.isfile(os.path.expanduser(path)) for path in paths.split(os.pathsep)):
        merged = sdk.kube_config.KubeConfigMerger(paths)
        loader = sdk.kube_config.KubeConfigLoader(
            merged.config,
            provider.get("context"),
            config_base_path=None,
            config_persister=merged.save_changes,
        )
        with _logging_in():
            loader.load_and_set(found)
        namespace = loader.current_context["context"].get("namespace")
    elif "KUBERNETES_SERVICE_HOST" in os.environ and not {"kubeconfig", "context"} & {*provider}:
        sdk.load_incluster_config(found)
        namespace = (_POD_ACCOUNT / "namespace").read_text().strip()
    else:
        raise FileNotFoundError(f"There is none at {paths}.")

    authorities = Path(found.ssl_ca_cert).read_text(errors="ignore") if found.ssl_ca_cert else ""
    tls = _tls(authorities)
    if not found.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if found.cert_file:
        tls.load_cert_chain(found.cert_file, found.key_file)
    proxy = None if rest.should_bypass_proxies(found.host, found.no_proxy or "") else found.proxy
    if proxy and not proxy.startswith("http://"):
        raise ValueError("Only a proxy whose address starts with http:// can be used.")
    renewing = threading.Lock()

    def authorization() -> str | None:
        with renewing, _logging_in():
            return found.get_api_key_with_prefix("BearerToken", alias="authorization") or None

    namespace = provider.get("namespace") or namespace or "default"
    return Endpoint(
        found.host, namespace, tls, authorization, authorities, found.tls_server_name, proxy
    )


@contextmanager
def _logging_in() -> Iterator[None]:
    """When a credential plugin fails, the SDK only logs it, and goes on as nobody."""
    caught, thread = BufferingHandler(capacity=100), threading.get_ident()
    caught.setLevel(logging.ERROR)
    caught.addFilter(lambda record: (record.thread, record.module) == (thread, "kube_config"))
    logging.root.addHandler(caught)
    try:
        yield
    finally:
        logging.root.removeHandler(caught)
    if caught.buffer:
        said = " ".join(caught.buffer[0].getMessage().split())
        raise NoPermissionError(
            f"The kubeconfig's credential plugin failed: {said}",
            "Install it or log in again, until `kubectl get pods` works.",
        )


def _tls(authorities: str) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authorities:
        tls.load_verify_locations(cadata=authorities.encode("ascii", "ignore").decode())
    else:
        tls.load_default_certs()
    return tls
