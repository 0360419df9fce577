"""From a file's bytes to its text, however an editor saved it."""

from __future__ import annotations

import json
import re

from moorage._model.errors import ConfigError, Problem

MAX_BYTES = 4 * 2**20

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")


def read_text(file: str) -> str:
    """Return the text with plain line ends. Bytes that are not text become U+FFFD, which is
    harmless in a comment and refused in a value."""
    data = _read_bytes(file)
    text = data.decode(json.detect_encoding(data), errors="replace")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\n\ufeff", "\n").removeprefix("\ufeff").removesuffix("\x1a")
    if "\0" in text:
        raise refusal(file, "This is a binary file.", "Give the path of a YAML or JSON file.")
    if found := _CONTROL.search(text):
        cause = f"This line holds the control character U+{ord(found[0]):04X}."
        raise refusal(file, cause, "Delete it.", text.count("\n", 0, found.start()) + 1)
    return text


def refusal(file: str, cause: str, fix: str, line: int | None = None) -> ConfigError:
    """Make the error for a mistake after which nothing else can be judged."""
    return ConfigError([Problem((), cause, fix, file=file, line=line)])


def _read_bytes(file: str) -> bytes:
    try:
        with open(file, "rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise refusal(file, "There is no such file.", "Check the path.") from None
    except IsADirectoryError:
        raise refusal(file, "This is a folder.", "Give the path of a file.") from None
    except OSError as error:
        cause = f"The file cannot be read: {error.strerror}."
        raise refusal(file, cause, "Check its path and permissions.") from None
    if len(data) > MAX_BYTES:
        cause = f"The file is larger than the limit of {MAX_BYTES // 2**20} MiB."
        raise refusal(file, cause, "Check the path, or move bulky data into a mounted file.")
    return data
