"""The `env` key. Secrets are read here and kept beside the document, which says only where from."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from moorage._config.draft import Draft
from moorage._config.local_paths import absolute
from moorage._config.text import read_text
from moorage._events.masking import SHORTEST
from moorage._model.errors import ConfigError, MoorageError, Problem
from moorage._ray.conventions import RESERVED_VARIABLES

# Linux passes a program no string over 128 KiB, and escaping makes a secret four times as long.
MAX_BYTES = 24 * 1024


def read_secrets(draft: Draft, *, launching: bool) -> dict[str, str]:
    """Check the variables, and return the secrets that this machine has."""
    entries = draft.document.get("env", {})
    plain = {name: value for name, value in entries.items() if isinstance(value, str)}
    secrets = {}
    for name, entry in entries.items():
        path = ("env", name)
        if name in RESERVED_VARIABLES:
            draft.error(path, "Moorage sets this variable itself.", RESERVED_VARIABLES[name])
        elif name in plain:
            if re.search(rf"\${name}\b", entry):
                cause = f"Values are not expanded, so hosts get the text ${name}."
                draft.warn(path, cause, "To extend a variable, add a line to ~/.bashrc in setup.")
        elif len(entry) != 1:
            if draft.sound(path):
                draft.error(path, "A secret needs one source.", "Give from_env or from_file.")
        else:
            if "from_file" in entry:
                entry["from_file"] = absolute(entry["from_file"], draft.source.file)
            try:
                secrets[name] = _read(entry)
            except MoorageError as error:
                draft.report(Problem(path, error.cause, error.fix, warning=not launching))
    for name in (name for name, value in secrets.items() if len(value.strip()) < SHORTEST):
        cause = f"This secret has fewer than {SHORTEST} characters, so it cannot be masked."
        draft.warn(("env", name), cause, "Check its source.")
    everything = "".join(f"{name}={value}" for name, value in {**plain, **secrets}.items())
    if len(os.fsencode(everything)) > MAX_BYTES:
        cause = f"Together, these pass the limit of {MAX_BYTES // 1024} KiB."
        draft.error(("env",), cause, "Send large values as files, under file_mounts.")
    return secrets


def _read(source: Mapping[str, str]) -> str:
    if name := source.get("from_env"):
        if value := os.environ.get(name):
            return value
        # CI systems give a secret that a job may not see as an empty one.
        raise MoorageError(f"{name} is unset or empty on this machine.", "Export it first.")
    path = source["from_file"]
    # The file is read more than once, which a pipe would not bear.
    if not os.path.isfile(path):
        cause = f"There is no file {path!r} on this machine."
        raise MoorageError(cause, "Create it, or correct the path.")
    try:
        value = read_text(path).removesuffix("\n")
    except ConfigError as error:
        raise MoorageError(f"{path}: {error.problems[0].cause}", "Give a file of text.") from None
    if not value or "\ufffd" in value:
        raise MoorageError(f"{path} is empty, or is not text.", "Put the secret in it, as UTF-8.")
    return value
