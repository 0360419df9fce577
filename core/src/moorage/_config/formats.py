"""Finding the cluster file among a source's documents, translated if it is in another format."""

from __future__ import annotations

from typing import Any

from moorage._config.draft import blame
from moorage._config.schemas import data_file
from moorage._config.source import Source, in_line_order
from moorage._config.suggestions import why_absent
from moorage._config.tree import KeyPath, from_python
from moorage._hooks.catalog import Catalog
from moorage._model.errors import ConfigError, Problem
from moorage._model.extensions import Translation


def cluster_document(source: Source, catalog: Catalog) -> dict[str, Any]:
    documents = source.root.plain()
    maps = {i: document for i, document in enumerate(documents) if isinstance(document, dict)}
    if not any("provider" in document for document in maps.values()):
        if (translated := _translate(source, catalog)) is not None:
            return translated
        for index, document in maps.items():
            kind = document.get("kind")
            if isinstance(kind, str) and (absent := why_absent(catalog, "kind", kind)):
                raise _refusal(source, (index, "kind"), *absent)
    keys = set(data_file("cluster.schema.json")["properties"]) - {"metadata"}
    if not any(keys & set(document) for document in maps.values()):
        fix = "A cluster file is a map with keys such as cluster_name and provider."
        raise _refusal(source, (0,), "This is not a cluster file.", fix)
    if len(documents) > 1:
        cause = "A second YAML document starts here, but a cluster file has only one."
        raise _refusal(source, (1,), cause, "Remove the --- above, or split the file.")
    return maps[0]


def _translate(source: Source, catalog: Catalog) -> dict[str, Any] | None:
    """A reader that fails matters only if no other reads the file."""
    claims: list[tuple[str, Translation, dict[str, Any]]] = []
    failures = []
    for plugin in catalog.plugins:
        for reader in plugin.readers:
            try:
                if (answer := reader.translate(source.root.plain())) is not None:
                    claims.append((plugin.name, answer, from_python(dict(answer.document)).plain()))
            except (Exception, SystemExit) as error:
                failures.append(blame(plugin.name, error))
    if len(claims) > 1:
        cause = f"The plugins {claims[0][0]!r} and {claims[1][0]!r} both read this kind of file."
        raise _refusal(source, (0,), cause, "Uninstall one of them.")
    if not claims:
        if failures:
            raise _refusal(source, (0,), *failures[0])
        return None
    _, translation, document = claims[0]
    source.problems += translation.problems
    source.origins.update(translation.origins)
    if "provider" not in document and any(not problem.warning for problem in source.problems):
        raise _refusal(source)
    return document


def _refusal(source: Source, path: KeyPath = (), cause: str = "", fix: str = "") -> ConfigError:
    problems = [*source.problems, *([Problem(path, cause, fix)] if cause else [])]
    return ConfigError(in_line_order(source.locate_original(p) for p in problems if not p.warning))
