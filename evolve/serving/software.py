"""Checks of Python, glibc, packages and the NVIDIA driver."""

import platform
import sys
from collections.abc import Mapping, Sequence

from packaging.requirements import Requirement
from packaging.version import Version

from evolve.serving.checks import Check
from evolve.serving.gpus import Gpu, library_cuda
from evolve.serving.installation import Installation
from evolve.serving.model_files import ModelFiles

# What the extras `vllm` and `local` ask for.
OLDEST_VLLM, OLDEST_TRANSFORMERS = "0.32", "5.25"
# What `pip install '.[vllm]'` needs and brings, as of vLLM 0.36. The glibc is that of llguidance's wheels.
_PYTHON_BELOW, _OLDEST_GLIBC, DEFAULT_CUDA = (3, 15), "2.31", "13.0"
# The oldest driver for each major version of CUDA, from NVIDIA's table of minor version compatibility.
_DRIVERS = {11: 450, 12: 525, 13: 580}
_CUDA_13_CAPABILITY = 7.5
# Model types whose processors in transformers import torchvision.
_NEED_TORCHVISION = ("qwen", "internvl", "mistral3", "pixtral")
_CONTAINER = "or start vLLM from a container with `serve.command`"


def check_python(*, to_install: bool) -> Check:
    """Check this Python. Its version matters only if vLLM is still `to_install` into it."""
    found = f"Python {platform.python_version()}"
    if to_install and sys.version_info[:2] >= _PYTHON_BELOW:
        return Check.failed(
            "python",
            f"vLLM does not install on {found}. Make an environment with Python 3.11 to 3.14, {_CONTAINER}.",
        )
    return Check.passed("python", f"{found}.")


def check_glibc(*, to_install: bool) -> Check:
    """Check the C library, which matters only if vLLM is still `to_install`."""
    library, version = platform.libc_ver()
    found = f"glibc {version}" if library == "glibc" else f"{platform.system()} without glibc"
    if to_install and (library != "glibc" or Version(version) < Version(_OLDEST_GLIBC)):
        return Check.failed(
            "glibc",
            f"This system has {found}, and the wheels that vLLM {OLDEST_VLLM} and later depend on need Linux "
            f"with glibc {_OLDEST_GLIBC}. Use a newer system, {_CONTAINER}.",
        )
    return Check.passed("glibc", f"{found}.")


def check_vllm(name: str, installation: Installation | None) -> Check:
    """Check vLLM's version, and that torch and transformers are the versions that it asks for."""
    if installation is None:
        return Check.skipped(name, "`serve.command` is a container or a wrapper, which hides vLLM's version.")
    versions = {package: installation.version(package) for package in ("vllm", "torch", "transformers")}
    found = ", ".join(f"{package} {version}" for package, version in versions.items() if version)
    for text in installation.requirements("vllm"):
        if not text.startswith(("torch", "transformers")):
            continue
        wanted = Requirement(text)
        if wanted.name not in versions or (wanted.marker and not wanted.marker.evaluate({"extra": ""})):
            continue
        if not wanted.specifier.contains(versions[wanted.name] or "0", prereleases=True):
            pin = f"{wanted.name}{wanted.specifier}"
            return Check.failed(name, f"{found}. This vLLM needs {pin}. Run `pip install '{pin}'` beside it.")
    if Version(versions["vllm"] or "0").release < Version(OLDEST_VLLM).release:
        return Check.warning(
            name,
            f"{found}. A vLLM before {OLDEST_VLLM} is untested, and may not know recent models. "
            f"Run `pip install 'vllm>={OLDEST_VLLM}'`, which needs glibc {_OLDEST_GLIBC}.",
        )
    return Check.passed(name, f"{found}.")


def check_kernels(name: str, installation: Installation) -> Check:
    """Check that FlashInfer has precompiled kernels of its own version."""
    wanted, found = (
        (installation.version(package) or "").partition("+")[0]
        for package in ("flashinfer-python", "flashinfer-cubin")
    )
    if found == wanted:
        return Check.passed(name, f"FlashInfer {wanted} has its precompiled kernels.")
    return Check.warning(
        name,
        f"FlashInfer {wanted} has no precompiled kernels of its version, so vLLM compiles them while it "
        "starts, or without nvcc uses slower ones. Run `vllm download-kernels` in vLLM's environment.",
    )


def check_local_packages(name: str, installation: Installation, files: ModelFiles | None) -> Check:
    """Check the packages for a model that runs in this process."""
    versions = {p: installation.version(p) for p in ("torch", "transformers", "torchvision")}
    found = ", ".join(f"{package} {version}" for package, version in versions.items() if version)
    if not versions["torch"] or Version(versions["transformers"] or "0") < Version(OLDEST_TRANSFORMERS):
        return Check.failed(
            name,
            f"A model with no `url` and no `serve` runs in process, and needs torch and transformers "
            f"{OLDEST_TRANSFORMERS} or later; found {found or 'neither'}. "
            "Run `pip install '.[local]'` in your clone.",
        )
    kind = str(files.config.get("model_type")) if files and "vision_config" in files.config else ""
    if kind.startswith(_NEED_TORCHVISION) and not versions["torchvision"]:
        return Check.failed(
            name,
            f"The processor of a {kind} model needs torchvision. Run `pip install '.[local,torchvision]'` "
            "in your clone; torch and torchvision must be builds for the same device.",
        )
    return Check.passed(name, f"{found}.")


def check_driver(name: str, cuda: str, gpus: Sequence[Gpu], env: Mapping[str, str]) -> Check:
    """Check that the driver and the GPUs can run a build for this version of CUDA, under these variables."""
    driver, major = gpus[0].driver, Version(cuda).major
    branch, needed = driver.partition(".")[0], _DRIVERS.get(major)
    if needed is None or not branch.isdecimal():
        return Check.skipped(name, f"it is not known whether driver {driver} runs CUDA {cuda}.")
    other_build = (
        "install builds of torch and vLLM for CUDA 12 (vLLM's releases have wheels named like +cu129) "
        "in a new environment"
    )
    if major >= 13 and all(gpu.capability and gpu.capability < _CUDA_13_CAPABILITY for gpu in gpus):
        return Check.failed(
            name,
            f"The {gpus[0].name} has compute capability {gpus[0].capability}, and CUDA {cuda} and vLLM need "
            f"{_CUDA_13_CAPABILITY}. Use a newer GPU, or run the model in process with a torch for CUDA 12.",
        )
    if int(branch) >= needed:
        return Check.passed(name, f"Driver {driver} runs CUDA {cuda}.")
    asked = env.get("VLLM_ENABLE_CUDA_COMPATIBILITY", "").lower() in ("1", "true")
    if asked or "compat" in env.get("LD_LIBRARY_PATH", "") or (library_cuda() or 0) >= major:
        return Check.skipped(name, f"driver {driver} runs CUDA {cuda} only through compatibility libraries.")
    fixes = [
        f"Have the driver updated to {needed} or later",
        *([other_build] if int(branch) >= _DRIVERS[12] else []),
        f"on a data-centre GPU, install NVIDIA's package cuda-compat-{cuda.replace('.', '-')} and put its "
        "folder on LD_LIBRARY_PATH",
    ]
    return Check.failed(name, f"Driver {driver} is too old for CUDA {cuda}. {', or '.join(fixes)}.")
