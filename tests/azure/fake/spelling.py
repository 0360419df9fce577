"""Checks bodies against the SDKs' models, since the SDKs send a misspelt dictionary as it is."""

import enum
import typing
from functools import cache
from importlib import import_module

_MODELS = {
    "vms": ("compute", "VirtualMachine"),
    "nics": ("network", "NetworkInterface"),
    "ips": ("network", "PublicIPAddress"),
    "networks": ("network", "VirtualNetwork"),
    "subnets": ("network", "Subnet"),
    "nsgs": ("network", "NetworkSecurityGroup"),
    "nats": ("network", "NatGateway"),
}


def mistakes(kind, body):
    if kind not in _MODELS:
        return []
    service, name = _MODELS[kind]
    return list(_check(body, getattr(import_module(f"azure.mgmt.{service}.models"), name), name))


def _check(value, hint, path):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Union:
        choices = [each for each in arguments if isinstance(each, enum.EnumMeta)]
        yield from _check(value, (choices or arguments)[0], path)
    elif origin is list and isinstance(value, list):
        for item in value:
            yield from _check(item, arguments[0], path)
    elif isinstance(hint, enum.EnumMeta):
        known = {member.value.lower() for member in hint}
        # The SDK's list of sizes was frozen years ago.
        if str(value).lower() not in known and not path.endswith(".vmSize"):
            yield f"{path} cannot be {value!r}"
    elif hasattr(hint, "as_dict") and isinstance(value, dict):
        for key, item in value.items():
            if key in _fields(hint):
                yield from _check(item, _fields(hint)[key], f"{path}.{key}")
            else:
                yield f"{path} has no member {key!r}"
    elif not isinstance(value, (int, float) if hint is float else origin or hint):
        yield f"{path} cannot be {value!r}"


@cache
def _fields(model):
    """Return each field's type, by its name on the wire."""
    models = import_module(model.__module__.rpartition(".")[0])
    hints = typing.get_type_hints(model, localns={"_models": models})
    members = {name: each for base in model.__mro__[::-1] for name, each in vars(base).items()}
    return {
        members[name]._rest_name_input or name: hint
        for name, hint in hints.items()
        if not name.startswith("_")
    }
