"""What is installed in the Python environment that runs a model. Neither torch nor vLLM is imported."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path

from evolve.errors import InputError
from evolve.models.serve_settings import split_command
from evolve.serving.placement import Placement

# The first lines of a console script name its Python: after `#!`, or after `exec` if the path is long.
_INTERPRETER = re.compile(r"""^(?:#!|'''exec' ["']?)(/.*/python[\d.]*)\b""", re.MULTILINE)
_EXTENSIBLE_CACHE = "--enable-extensible-kv-cache"


@dataclass(frozen=True)
class Installation:
    """A Python environment, known by the folders from which it imports."""

    path: tuple[str, ...]

    def version(self, package: str) -> str | None:
        return next((found.version for found in self._distributions(package)), None)

    def requirements(self, package: str) -> list[str]:
        return next((found.requires or [] for found in self._distributions(package)), [])

    @property
    def cuda(self) -> str | None:
        """The version of CUDA that torch was built for. None without torch, or for any other device."""
        match = re.search(r"""^cuda\b.*= ['"]([\d.]+)['"]""", self._source("torch/version.py"), re.MULTILINE)
        return match[1] if match else None

    def has_flag(self, flag: str) -> bool:
        """Whether `vllm serve` has a flag. Its source is read, since `vllm serve --help` imports torch."""
        # The web server's flags are made from the fields of a class.
        field = f"\n    {flag.removeprefix('--').replace('-', '_')}: "
        engine, server = map(
            self._source, ("vllm/engine/arg_utils.py", "vllm/entrypoints/common/cli_args.py")
        )
        return f'"{flag}"' in engine or field in server

    def _distributions(self, package: str) -> list[Distribution]:
        return list(Distribution.discover(name=package, path=list(self.path)))

    def _source(self, name: str) -> str:
        files = (Path(folder) / name for folder in self.path)
        return next((file.read_text(errors="replace") for file in files if file.is_file()), "")


def own_installation() -> Installation:
    return Installation(tuple(sys.path))


def find_program(placement: Placement, base: Path) -> str:
    """Return the path of the program that starts a server. Raises InputError if there is none."""
    program = split_command(placement.serving.command)[0]
    name = str(base / Path(program).expanduser()) if os.sep in program else program
    path = placement.serving.env.get("PATH", os.environ.get("PATH", ""))
    if executable := shutil.which(name, path=os.pathsep.join([path, str(Path(sys.executable).parent)])):
        return executable
    raise InputError(
        f"{placement.setting}: there is no program {name!r}. Install vLLM with "
        "`pip install '.[vllm]'` in your clone, or set `serve.command` to the command that starts it."
    )


def vllm_installation(placement: Placement, base: Path) -> Installation | None:
    """Return the environment of a server's vLLM, or None if its command is a container or a wrapper."""
    program = find_program(placement, base)
    if len(split_command(placement.serving.command)) == 1:
        with suppress(OSError, ValueError, subprocess.SubprocessError), Path(program).open("rb") as file:
            if match := _INTERPRETER.search(os.fsdecode(file.read(1024))):
                found = _installation_of(match[1], {**os.environ, **placement.serving.env})
                return found if found.version("vllm") else None
    return None


def measures_memory(placement: Placement, base: Path) -> bool:
    """Whether a server's vLLM sizes its cache by the memory that it measures, scoring included."""
    try:
        installation = vllm_installation(placement, base)
    except InputError:
        # It is still to be installed, and the current release does.
        return True
    wanted = "--no-enable-extensible-kv-cache" not in placement.serving.flags
    return bool(installation and installation.cuda and installation.has_flag(_EXTENSIBLE_CACHE) and wanted)


def _installation_of(python: str, env: Mapping[str, str]) -> Installation:
    command = [python, "-c", "import json, sys; print(json.dumps(sys.path[1:]))"]
    listing = subprocess.run(command, env=env, cwd="/", capture_output=True, timeout=30, check=True)
    return Installation(tuple(json.loads(listing.stdout)))
