"""Writes docs/hooks.md from the hook specs and the public names: `python -m` this module."""

import ast
import dataclasses
import inspect
import re
import sys
from pathlib import Path

from moorage import plugin
from moorage._hooks import cluster_specs, discovery_specs

PAGE = Path(__file__).parents[2] / "docs" / "hooks.md"
COMMAND = "python -m tests.testing.hook_reference"

_OPENING = f"""\
<!-- Generated from the source by `{COMMAND}`. Do not edit. -->

# Hook reference

Every hook, and every name in `moorage.plugin`. To start from an example, see
[Writing a plugin](writing-a-plugin.md).

Mark an implementation with `@hookimpl`. A *first result* hook ends at the first answer that is not
`None`, and the others are called on *all* plugins. To change another's answer, use
`@hookimpl(wrapper=True)` on a generator that gets it from `yield` and returns a changed copy."""


def page():
    parts = [_OPENING, *_hooks(discovery_specs), *_hooks(cluster_specs), *_public_names()]
    return "\n\n".join(filter(None, parts)) + "\n"


def _hooks(specs):
    title, _, about = inspect.getdoc(specs).partition(": ")
    hooks = {name: each for name, each in vars(specs).items() if hasattr(each, "moorage_spec")}
    yield f"## {title}"
    yield about[0].upper() + about[1:]
    rows = (
        f"| [`{name}`](#{name}) | {_kind(hook)} | {_cell(inspect.getdoc(hook).splitlines()[0])} |"
        for name, hook in hooks.items()
    )
    yield "\n".join(["| Hook | Kind | Job |", "|---|---|---|", *rows])
    for name, hook in hooks.items():
        yield from _function(name, hook)


def _kind(hook):
    return "first result" if hook.moorage_spec["firstresult"] else "all"


def _public_names():
    found = {name: getattr(plugin, name) for name in plugin.__all__}
    classes = {name: each for name, each in found.items() if inspect.isclass(each)}
    errors = {name: each for name, each in classes.items() if issubclass(each, Exception)}
    yield "## Records and interfaces"
    yield "Records are frozen dataclasses. Change a copy with `dataclasses.replace`."
    for name in classes:
        if name not in errors:
            yield from _class(name, classes[name])
    yield "## Errors"
    yield "Each is made as `Error(cause, fix)`, and `fix` may be left out."
    rows = (
        f"| `{name}` | `{error.__base__.__name__}` | {_cell(inspect.getdoc(error))} |"
        for name, error in sorted(errors.items(), key=lambda pair: _line(pair[1]))
    )
    yield "\n".join(["| Error | Kind of | Meaning |", "|---|---|---|", *rows])
    yield "## Other names"
    for name, each in found.items():
        if inspect.isfunction(each):
            yield from _function(name, each)
        elif inspect.ismodule(each):
            yield from _module(name, each)
        elif name not in classes and name != "hookimpl":
            yield f"### `{name}`"
            yield _notes(_tree(sys.modules[type(each).__module__]).body)[name][1]


def _function(name, function):
    yield f"### `{name}`"
    yield f"```python\n{_signature(_tree(function).body[0])}\n```"
    yield inspect.getdoc(function)


def _class(name, kind):
    (tree,) = _tree(kind).body
    yield f"### `{name}`"
    yield ast.get_docstring(tree)
    notes = _notes(tree.body)
    if dataclasses.is_dataclass(kind):
        if any(field.kw_only for field in dataclasses.fields(kind)):
            yield "Its fields are given by keyword."
        rows = (
            f"| `{field.name}` | {_code(notes[field.name][0])} | {_default(field)} "
            f"| {_cell(notes[field.name][1])} |"
            for field in dataclasses.fields(kind)
        )
        yield "\n".join(["| Field | Type | Default | Meaning |", "|---|---|---|---|", *rows])
        notes = {}
    methods = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    for method in methods:
        if method.name == "__init__":
            notes |= _notes(method.body, "self.")
    rows = [(f"{key}: {of}" if of else key, about) for key, (of, about) in notes.items()]
    for method in methods:
        if method.name == "__init__" or not method.name.startswith("_"):
            rows.append((_member(name, method), ast.get_docstring(method) or ""))
    if rows:
        lines = (f"| {_code(member)} | {_cell(about)} |" for member, about in rows)
        yield "\n".join(["| Member | Meaning |", "|---|---|", *lines])


def _module(name, module):
    yield f"### `{name}`"
    tree = _tree(module)
    yield ast.get_docstring(tree, clean=False).rstrip()
    offered = getattr(module, "__all__", ())
    members = {key: f"`{text}`" for key, text in vars(module).items() if key.isupper()}
    if offered:
        members = {key: about for key, (_, about) in _notes(tree.body).items() if key in offered}
    for node in (node for node in tree.body if getattr(node, "name", "") in offered):
        title = _signature(node) if isinstance(node, ast.FunctionDef) else node.name
        members[title] = ast.get_docstring(node)
    rows = (f"| {_code(f'{name}.{key}')} | {_cell(about)} |" for key, about in members.items())
    yield "\n".join([f"| Name | {'Meaning' if offered else 'Value'} |", "|---|---|", *rows])


def _notes(body, prefix=""):
    """Return the type and the following docstring of each public assignment."""
    notes = {}
    for node, after in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.AnnAssign | ast.Assign):
            typed = isinstance(node, ast.AnnAssign)
            name = ast.unparse(node.target if typed else node.targets[0])
            text = getattr(after.value, "value", "") if isinstance(after, ast.Expr) else ""
            if re.fullmatch(rf"{prefix}[A-Za-z]\w*", name):
                of = ast.unparse(node.annotation) if typed else ""
                notes[name.removeprefix(prefix)] = (of, text if isinstance(text, str) else "")
    return notes


def _signature(function):
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    arguments = re.sub(r"^self(, )?", "", ast.unparse(function.args)).replace("=", " = ")
    return f"{function.name}({arguments}){returns}"


def _member(owner, method):
    if any(ast.unparse(mark) == "property" for mark in method.decorator_list):
        return f"{method.name}: {ast.unparse(method.returns)}"
    if method.name == "__init__":
        return _signature(method).replace("__init__", owner).removesuffix(" -> None")
    return _signature(method)


def _default(field):
    if field.default_factory is not dataclasses.MISSING:
        return _code(repr(field.default_factory()))
    if field.default is dataclasses.MISSING:
        return "required"
    return "does nothing" if callable(field.default) else _code(repr(field.default))


def _tree(thing):
    return ast.parse(inspect.getsource(thing))


def _line(thing):
    return inspect.getsourcelines(thing)[1]


def _code(text):
    return f"`{_cell(text)}`"


def _cell(text):
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page())
