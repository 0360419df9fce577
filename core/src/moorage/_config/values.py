"""Values that are wrong under any key: blanks never filled in, and what cannot be stored."""

from __future__ import annotations

import math
import re
from typing import Any

from moorage._config.draft import Draft
from moorage._config.syntax import RENDER_IT
from moorage._config.tree import KeyPath

_PLACEHOLDER = re.compile(r"(?<![A-Za-z0-9])<[A-Za-z][\w :.'/@-]{0,60}>(?![A-Za-z0-9])")
_SURE_PLACEHOLDER = re.compile(r"<(?:TODO|FIXME|YOUR|INSERT|REPLACE|CHANGE)[\w :.'-]{0,60}>", re.I)
_TEMPLATE = re.compile(r"\{\{-? *\.?[A-Za-z_][^{}\n]{0,80}\}\}|\{%[^{}\n]{1,80}%\}")
_VARIABLE = re.compile(r"\$\{[A-Za-z_][^{}\n]{0,80}\}")
_SHELL_KEY = re.compile(r"(?:^|_)(?:commands?|options|args|python)$|script$")


def check_values(draft: Draft, value: Any, path: KeyPath = (), *, shell: bool = False) -> None:
    if isinstance(value, dict):
        for key, child in value.items():
            _check_text(draft, key, (*path, key), shell=False)
            runs = shell or bool(_SHELL_KEY.search(key))
            check_values(draft, child, (*path, key), shell=runs)
    elif isinstance(value, list):
        for index, child in enumerate(value):
            check_values(draft, child, (*path, index), shell=shell)
    elif isinstance(value, str):
        _check_text(draft, value, path, shell=shell)
    elif isinstance(value, int | float) and not (abs(value) < 1e300 and math.isfinite(value)):
        draft.reject(path, "This must be a finite number.", "Write one, however large.")


def _check_text(draft: Draft, text: str, path: KeyPath, *, shell: bool) -> None:
    if "\0" in text:
        draft.reject(path, "This holds a NUL character.", "Remove it, or use single quotes.")
    if path[:1] == ("metadata",) or ("<" not in text and "{" not in text):
        return
    # Scripts have their own uses for <, {{ and ${, and only they hold spaces beside these.
    for pattern in () if shell else (_PLACEHOLDER, _TEMPLATE, _VARIABLE):
        found = pattern.search(text)
        if not found or re.search(r"\s", pattern.sub("", text).strip()):
            continue
        if path[:1] == ("env",) and len(path) == 2:
            _check_variable(draft, found[0], path)
        elif pattern is _PLACEHOLDER:
            draft.reject(path, f"{found[0]} is a placeholder.", "Replace it with your own value.")
        elif pattern is _VARIABLE and "node_config" in path:
            draft.warn(
                path, f"{found[0]} is passed on as it is.", "If that is not meant, fill it in."
            )
        else:
            draft.reject(path, f"{found[0]} is an unrendered template.", RENDER_IT)
        return
    if found := _SURE_PLACEHOLDER.search(text):
        draft.warn(path, f"{found[0]} looks like a placeholder.", "If it is one, fill it in.")


def _check_variable(draft: Draft, found: str, path: KeyPath) -> None:
    if found.startswith("$"):
        fix = f"To take it from this machine, write {{from_env: {found[2:-1]}}}."
        draft.reject(path, f"{found} is not expanded.", fix)
    else:  # A program may well want <eos> or {{name}}.
        draft.warn(path, f"{found} looks like a placeholder.", "If it is one, fill it in.")
