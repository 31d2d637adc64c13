"""Placeholders outside an app's command: in `env`, `cwd` and the `ready` pattern.

An app may hold any text in these fields, so a placeholder that cannot be filled stays as it is, with a warning.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import re2

from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.commands.parameters import FREE_TEXT, Parameters, as_text
from controlplane.core.commands.template import BUILT_IN, PLACEHOLDER, names_in
from controlplane.core.parsing.errors import BadValue, suggest
from controlplane.core.parsing.patterns import read_pattern

# Variables through which loaders, shells, interpreters and common tools find code, or learn where to send secrets.
_CHOOSES_CODE = re.compile(
    r"""
      (LD_|DYLD_|GLIBC_|GCONV_|OPENSSL_|SSL_|XDG_|GTK_|GIO_|QT_|OMPI_|MULLIGAN_|BASH|LESS|MAKEFILE).*
    | (PYTHON|PERL|RUBY|PHP|LUA_|TCL|R_|JULIA_|_?JAVA_|JDK_|DOTNET_|COMPLUS_|CORECLR_|ERL_|RUSTC|RUSTUP_|CGO_).*
    | (PIP_|UV_|CONDA_|GEM_|BUNDLE_|NPM_|YARN_|CARGO_|CMAKE_|DOCKER_|APPTAINER|SINGULARITY|ANSIBLE_).*
    | GIT_(?!(BRANCH|COMMIT|REF|SHA|TAG)$|AUTHOR_|COMMITTER_).*
    | (?!(FILE|IN|INPUT|OUT|OUTPUT|DATA)PATH$)[A-Z0-9]*PATH
    | (.*_)?(NODE|LIBRARY|LIBS?|MODULES?|PLUGINS?|INCLUDE|LOAD|EXEC|BIN|CLASS|SCRIPTS?|CONF|CONFIG)_(PATH|DIR|FILE)S?
    | .*(HOME|OPTS|OPTIONS|FLAGS|CMD|COMMAND|SHELL|EDITOR|PAGER|PRELOAD|ASKPASS|PROXY|CONFIG|CA_BUNDLE|CA_CERTS)
    | (.*_)?(ARGS|BIN|CLASSPATH|EXE|EXECUTABLE|INTERPRETER|LIBS?|MODULES?|PLUGINS?|PROGRAM|PYTHON|RSH|SCRIPT)
    | ENV|IFS|PS[0-4]|ZDOTDIR|TMPDIR|VISUAL|BROWSER|VIMINIT|EXINIT|(INPUT|WGET|CONDA|MATPLOTLIB)RC
    | CC|CXX|CPP|FC|LD|AR|AS|MAKE|GOROOT|GOENV|GOTOOLCHAIN|VIRTUAL_ENV|FLASK_APP|MPLBACKEND
    """,
    re.VERBOSE | re.IGNORECASE,
)


def env_of(spec: AppSpec, params: Mapping[str, Any]) -> dict[str, str]:
    env = dict(spec.env)
    for name, text in spec.env.items():
        if "{{" in text:
            env[name] = _fill(text, _without_free_text(spec, params) if _CHOOSES_CODE.fullmatch(name) else params)
    return env


def cwd_of(spec: AppSpec, params: Mapping[str, Any]) -> str | None:
    """Without free text: make, git, `python -m` and many more run what they find in their folder."""
    return _fill(spec.cwd, _without_free_text(spec, params)) if spec.cwd else None


def ready_of(spec: AppSpec, params: Mapping[str, Any]) -> Any:
    """A value matches only itself."""
    ready = spec.ready
    if not isinstance(ready, dict) or "{{" not in ready["output"]:
        return ready
    try:
        return {"output": read_pattern(_fill(ready["output"], params, lambda value: re2.escape(as_text(value))))}
    except BadValue:
        return ready  # a worker must get a pattern that compiles


def _fill(text: str, params: Mapping[str, Any], write: Callable[[Any], str] = as_text) -> str:
    return PLACEHOLDER.sub(
        lambda match: write(params[match["name"]]) if match["name"] in params else match["escaped"] or match[0], text
    )


def _without_free_text(spec: AppSpec, params: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if not _is_free_text(name, spec.parameters)}


def _is_free_text(name: str, parameters: Parameters) -> bool:
    return name in parameters and parameters[name]["type"] in FREE_TEXT


def unfilled(spec: AppSpec) -> list[str]:
    """A warning for each placeholder that will stay as it is written."""
    return [f"{field}: {{{{{name}}}}} is not filled in, because {why}" for field, name, why in _unfilled(spec)]


def splitting_processes(spec: AppSpec) -> Iterator[str]:
    """A warning for each placeholder that keeps a function's attempts from sharing a process."""
    if not spec.runs:
        return
    left = {(field, name) for field, name, _ in _unfilled(spec)}
    for field, text in _of_process(spec).items():
        for name in dict.fromkeys(names_in(text)):
            if (field, name) not in left:
                advice = "Take it as an argument" if name in spec.parameters else "Read it from current_task()"
                yield f"{field}: Each value of {{{{{name}}}}} gets its own process and import. {advice} instead."


def _of_process(spec: AppSpec) -> dict[str, str]:
    return {f"env.{name}": text for name, text in spec.env.items()} | {"cwd": spec.cwd or ""}


def unfilled_in_job(name: str, tags: Sequence[str], params: Mapping[str, Any]) -> Iterator[str]:
    """A submitter's text is never expanded. Only built-in names get a warning, since any other may be meant as text."""
    fields: dict[str, Any] = {"name": name, "tags": tags} | {f"params.{key}": given for key, given in params.items()}
    for field, value in fields.items():
        texts = [text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str)]
        if found := next((each for text in texts for each in names_in(text) if each in BUILT_IN), None):
            yield f"{field}: {{{{{found}}}}} is not filled in here, only in an app's command, env, cwd and ready."


def unfilled_in_key(concurrency: Mapping[str, Any] | None) -> Iterator[str]:
    """Of a job's own key. All jobs that are submitted with it would take turns."""
    if concurrency and (found := next(iter(names_in(concurrency["key"])), None)):
        yield f"concurrency.key: {{{{{found}}}}} is not filled in here, only in an app's key. Give the value itself."


def _unfilled(spec: AppSpec) -> Iterator[tuple[str, str, str]]:
    parameters = spec.parameters
    known = [*parameters, *BUILT_IN]
    texts = _of_process(spec)
    texts |= {"ready.output": spec.ready["output"]} if isinstance(spec.ready, dict) else {}
    texts |= {f"requires.labels.{name}": text for name, text in spec.requires.get("labels", {}).items()}
    guarded = {"cwd", *(f"env.{name}" for name in spec.env if _CHOOSES_CODE.fullmatch(name))}
    for field, text in texts.items():
        for name in dict.fromkeys(names_in(text)):
            if name not in known and spec.takes_any_params:
                yield field, name, f"only a parameter that the app declares is.{suggest(name, known)}"
            elif name not in known:
                yield field, name, f"it is not a parameter.{suggest(name, known)}"
            elif field in guarded and _is_free_text(name, parameters):
                yield field, name, "free text there would let a submitter choose what runs. Make it a choice."
            elif field.startswith("requires"):
                yield field, name, "all of a job's tasks need the same. Give the label when you submit the job."
    for owner, parameter in parameters.items():
        for name in dict.fromkeys(names_in(as_text(parameter.get("default", "")))):
            if name in known:
                yield f"parameters.{owner}.default", name, "a value is never expanded. Put it in the command."
