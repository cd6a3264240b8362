"""The public surface as JSON: functions, classes, commands and routes."""

import inspect
from collections import defaultdict

import click
from released import internals
from serving import routes_of

import momentloc

# Programs call these classes. They get the others from a function, so those constructors are internal.
CONSTRUCTED = ("Encoded", "Filter", "Label", "Model", "Moment")


def parameters(function):
    """In order. A default is given as its repr, and is None if the parameter has none."""
    found = {}
    for name, parameter in inspect.signature(function).parameters.items():
        default = None if parameter.default is parameter.empty else repr(parameter.default)
        found[name] = {"kind": parameter.kind.name, "default": default}
    return found


def functions():
    found = {name: getattr(momentloc, name) for name in momentloc.__all__}
    return {name: parameters(each) for name, each in found.items() if not inspect.isclass(each) or name in CONSTRUCTED}


def examples():
    """One of each public class, and of those that are reached only through a library."""
    library = momentloc.open_library("library")
    return {
        "Encoded": momentloc.Encoded(1.0, {}),
        "EncodedVideo": library.video("v00"),
        "Filter": momentloc.Filter(),
        "Label": library.labels.all()[0],
        "Library": library,
        "Library.labels": library.labels,
        "Library.media": library.media("v00"),
        "Locator": library.locator,
        "Model": momentloc.Model,
        "Moment": momentloc.Moment("v00", 0, 1, 0),
        "MomentlocError": momentloc.MomentlocError(),
    }


def members(example):
    """Without what it inherits from torch or Python. A property counts as an attribute."""
    kind = example if inspect.isclass(example) else type(example)
    ours = [base for base in kind.__mro__ if base.__module__.startswith("momentloc")]
    names = {name for holder in [example, *ours] for name in vars(holder) if not name.startswith("_")}
    methods = sorted(name for name in names if inspect.isroutine(getattr(example, name)))
    return {
        "methods": {name: parameters(getattr(example, name)) for name in methods},
        "attributes": sorted(names.difference(methods)),
        "abstract": sorted(getattr(kind, "__abstractmethods__", ())),
    }


def command_parameter(parameter):
    has_default = isinstance(parameter.default, str | int | float) and parameter.default is not False
    return {
        "required": parameter.required,
        "repeats": parameter.multiple or parameter.nargs == -1,
        "takes_value": not getattr(parameter, "is_flag", False),
        "default": parameter.default if has_default else None,
        "choices": list(getattr(parameter.type, "choices", ())),
    }


def command(found):
    options = [each for each in found.params if isinstance(each, click.Option)]
    return {
        "arguments": [command_parameter(each) for each in found.params if isinstance(each, click.Argument)],
        "flags": {flag: command_parameter(each) for each in options for flag in each.opts + each.secondary_opts},
    }


def commands():
    group = internals.command_line()
    context = click.Context(group)
    found = {name: command(group.get_command(context, name)) for name in group.list_commands(context)}
    return {"momentloc": command(group)} | found


def routes():
    found = defaultdict(list)
    for method, route in routes_of(internals.viewer_app(momentloc.open_library("library"))):
        found[route].append(method)
    return found


def describe():
    return {
        "names": {"momentloc": sorted(momentloc.__all__)},
        "functions": functions(),
        "classes": {name: members(example) for name, example in examples().items()},
        "commands": commands(),
        "routes": routes(),
    }
