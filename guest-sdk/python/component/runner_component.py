"""The component's entry point. It is imported when the component is built, and the memory of that moment is kept."""

# No file can be read later, so what the standard library imports only on first use must be imported now.
import _strptime  # type: ignore[import-not-found]  # noqa: F401
import ast  # noqa: F401
import encodings.ascii
import encodings.latin_1
import encodings.utf_8_sig  # noqa: F401
import gc
import io
import linecache
import os
import re
import sys
import traceback
import unicodedata  # noqa: F401
from pathlib import Path
from types import TracebackType

import wit_world
from componentize_py_types import Err
from runner_batches import ComponentHost, valid
from runner_sdk import Fail, Input, Job, MapReduce, Parameter, Table
from runner_sdk.driver import Phase, run_task
from runner_sdk.plugin import PluginClass, combines, exported
from wit_world.imports import manifest, task

MOUNT = re.compile(r"^/\d+/")
"""componentize-py shows each folder of the Python path under a number."""

AUTHORS_ERROR = "<author's error>"
"""`runner build` shows what lies between two of these, without the tracebacks that componentize-py puts around it."""

LATE_IMPORT = "a plugin has only the modules that were imported when it was built; import this one at the top of a file"


def keep_sources() -> None:
    """Lets a traceback quote the lines of the project and its packages."""
    for module in list(sys.modules.values()):
        path = getattr(module, "__file__", None) or ""
        if MOUNT.match(path) and path.endswith(".py") and not module.__name__.startswith("runner_"):
            lines = Path(path).read_text(errors="replace").splitlines(keepends=True)
            # Without a time of change, the entry is never checked against the file.
            linecache.cache[path] = (0, None, lines, path)


def authors_traceback(error: BaseException) -> str:
    frames: TracebackType | None = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_globals.get("__name__", "").startswith("runner_"):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames, limit=-20))
    return valid(re.sub(r'File "/\d+/', 'File "', text).rstrip())


def describe_input(declared: Input) -> manifest.Input:
    shapes: dict[str, manifest.InputShape] = {
        "lines": manifest.InputShape_Lines(),
        "fields": manifest.InputShape_Fields(list(declared.field_names)),
        "rows": manifest.InputShape_Rows(declared.versions),
    }
    return manifest.Input(declared.name, shapes[declared.shape], declared.default_table)


def describe_parameter(declared: Parameter) -> manifest.Parameter:
    kinds: dict[str, manifest.ParameterType] = {
        "text": manifest.ParameterType_Text(),
        "integer": manifest.ParameterType_Integer(),
        "number": manifest.ParameterType_Number(),
        "boolean": manifest.ParameterType_Boolean(),
        "date": manifest.ParameterType_Date(),
    }
    kind = kinds[declared.kind] if isinstance(declared.kind, str) else manifest.ParameterType_Choice(declared.kind)
    default: manifest.ParameterDefault
    if declared.default_today:
        default = manifest.ParameterDefault_Today()
    elif declared.default_text is not None:
        default = manifest.ParameterDefault_Value(declared.default_text)
    else:
        default = manifest.ParameterDefault_Absent() if declared.optional else manifest.ParameterDefault_Required()
    return manifest.Parameter(declared.name, declared.about, kind, default)


def describe() -> manifest.Description:
    declared = PLUGIN.description
    output: manifest.OutputShape = manifest.OutputShape_Lines()
    if isinstance(table := declared.output, Table):
        cells = manifest.TableOutput(list(table.families), table.default_table, table.unique_keys, table.new_rows)
        output = manifest.OutputShape_Cells(cells)
    return manifest.Description(
        declared.name,
        declared.about,
        [describe_input(each) for each in declared.inputs],
        output,
        [describe_parameter(each) for each in declared.parameters],
        [manifest.SideInput(each.name, each.about, not each.optional) for each in declared.side_inputs],
        combines(PLUGIN),
        issubclass(PLUGIN, MapReduce),
    )


def run(phase: Phase, given: wit_world.Job) -> None:
    job = Job(dict(given.parameters), given.timestamp, given.started, given.utc_offset, given.memory)
    try:
        run_task(PLUGIN, phase, job, ComponentHost(PLUGIN.description.inputs, job.timestamp))
    except Fail as failure:
        raise Err(valid(str(failure))) from None
    except BaseException as error:
        if isinstance(error, ModuleNotFoundError) or (type(error) is LookupError and "encoding" in str(error)):
            error.add_note(LATE_IMPORT)
        # A trap, as a panic is in Rust: the host then finds the record.
        task.explain_trap(authors_traceback(error))
        os.abort()


class WitWorld(wit_world.WitWorld):
    def describe(self) -> manifest.Description:
        return DESCRIPTION

    def map(self, job: wit_world.Job) -> None:
        run("map", job)

    def combine(self, job: wit_world.Job) -> None:
        run("combine", job)

    def reduce(self, job: wit_world.Job) -> None:
        run("reduce", job)


try:
    __import__("plugin")
    if len(exported) != 1:
        raise TypeError(f"plugin.py must mark one class with @export, not {len(exported)}")
    PLUGIN: PluginClass = exported[0]
    DESCRIPTION: manifest.Description = describe()
except Exception as mistake:
    raise RuntimeError(f"{AUTHORS_ERROR}{authors_traceback(mistake)}{AUTHORS_ERROR}") from None
keep_sources()
# The host logs what is printed; unbuffered, so that a crash loses none of it.
assert isinstance(sys.stdout, io.TextIOWrapper) and isinstance(sys.stderr, io.TextIOWrapper)
for stream in sys.stdout, sys.stderr:
    stream.reconfigure(encoding="utf-8", errors="backslashreplace", write_through=True)
# Each task starts from this memory; a collector that walked it would only make pages dirty.
gc.freeze()
gc.set_threshold(20_000)
