"""One test's corner of the lab's Kubernetes."""

import itertools

RBAC = "rbac.authorization.k8s.io"
_RBAC_KINDS = ("roles", "rolebindings")
_KINDS = ("pods", "services", "secrets", "configmaps", "serviceaccounts", "persistentvolumeclaims")
_numbers = itertools.count(1)


class Namespace:
    """Its methods act as the cluster's administrator. Kinds are plural, as in the API's paths."""

    def __init__(self, plane):
        self.plane, self.name = plane, f"team-{next(_numbers)}"
        plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}})
        # No pod is admitted before this exists. The controller manager, if it runs, may be first.
        self.create("serviceaccounts", "default", check=False)

    def kubeconfig(self, rules=None):
        """Return a new user's kubeconfig. The user has no rights outside this namespace.

        Inside, they are those of Kubernetes' `admin` role, or else the given Role rules.
        """
        user = f"user-{next(_numbers)}"
        accounts = "/api/v1/namespaces/default/serviceaccounts"
        self.plane.call("POST", accounts, {"metadata": {"name": user}})
        token = self.plane.call("POST", f"{accounts}/{user}/token", {"spec": {}})["status"]["token"]
        role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "admin"}
        if rules:
            self.create("roles", user, rules=rules)
            role |= {"kind": "Role", "name": user}
        subject = {"kind": "ServiceAccount", "namespace": "default", "name": user}
        self.create("rolebindings", user, roleRef=role, subjects=[subject])
        self.plane.wait_for(lambda: self.rights(user, "default"), "the user's rights")
        return self.plane.kubeconfig(token, self.name)

    def create(self, kind, name, *, check=True, metadata=None, **fields):
        body = {"metadata": {"name": name, **(metadata or {})}, **fields}
        return self.plane.call("POST", self._path(kind), body, check=check)

    def get(self, kind, name):
        return self.plane.call("GET", self._path(kind, name), check=False)

    def list(self, kind):
        items = self.plane.call("GET", self._path(kind))["items"]
        return {item["metadata"]["name"]: item for item in items}

    def patch(self, kind, name, **fields):
        return self.plane.call("PATCH", self._path(kind, name), fields)

    def delete(self, kind, name="", **options):
        """Without a name, delete all of the kind."""
        self.plane.call("DELETE", self._path(kind, name), options)

    def contents(self):
        """Return the kind and name of all that is here, but for what Kubernetes itself adds."""
        found = {(kind, name) for kind in (*_KINDS, *_RBAC_KINDS) for name in self.list(kind)}
        return found - {("configmaps", "kube-root-ca.crt")}

    def rights(self, account, home=None):
        """Return each (verb, resource) that the server lets a service account use on any name."""
        user = f"system:serviceaccount:{home or self.name}:{account}"
        verbs = ("get", "list", "create", "patch", "delete")
        resources = (*_KINDS, *_RBAC_KINDS, "pods/exec")
        return {pair for pair in itertools.product(verbs, resources) if self._allows(user, *pair)}

    def close(self):
        self.delete("pods", gracePeriodSeconds=0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _allows(self, user, verb, resource):
        resource, _, part = resource.partition("/")
        asked = {"namespace": self.name, "verb": verb, "resource": resource, "subresource": part}
        asked["group"] = RBAC if resource in _RBAC_KINDS else ""
        groups = ["system:serviceaccounts", f"system:serviceaccounts:{user.split(':')[2]}"]
        review = {"spec": {"user": user, "groups": groups, "resourceAttributes": asked}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self.plane.call("POST", path, review)["status"]["allowed"]

    def _path(self, kind, name=""):
        group = f"/apis/{RBAC}/v1" if kind in _RBAC_KINDS else "/api/v1"
        return f"{group}/namespaces/{self.name}/{kind}/{name}".rstrip("/")
