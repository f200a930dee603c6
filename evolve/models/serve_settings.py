"""The settings under a model's `serve` key."""

import re
import shlex
from collections.abc import Callable
from ipaddress import ip_address
from typing import Any, Self

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from evolve.config.schema import Settings

CommandLine = str | tuple[str, ...]

# Flags that evolve sets itself, and what the user should set instead of each.
_RESERVED_FLAGS = {
    "--host": "`host`",
    "--port": "`port`",
    "--api-key": "the environment variable VLLM_API_KEY",
    "--revision": "the model's `revision`",
    "--served-model-name": "`model`",
    "--tensor-parallel-size": "`tensor_parallel`",
    "-tp": "`tensor_parallel`",
    "--data-parallel-size": "`data_parallel`",
    "-dp": "`data_parallel`",
    "--gpu-memory-utilization": "`memory`",
}
_SECRET = re.compile(r"(.*_)?(KEY|TOKEN|SECRET|PASSWORD)", re.IGNORECASE)


class Serving(Settings):
    """How to start vLLM. `serve: true` takes every default."""

    context: int = Field(8192, ge=1)
    """The longest prompt and reply, in tokens."""
    images: int | None = Field(None, ge=0)
    """The most images in one request. Left out: what the study needs, which for a proposer is none."""
    tensor_parallel: int = Field(1, ge=1, le=256)
    """The number of GPUs that one copy of the model is spread over."""
    data_parallel: int = Field(1, ge=1, le=256)
    """The number of servers of this model, each on GPUs of its own. A mixture of experts that is too large
    for that, a fixed `port`, and `evolve serve` get one server with vLLM's own data parallelism."""
    gpus: tuple[NonNegativeInt, ...] = ()
    """Which of the visible GPUs to use, counting from 0. Left out: the next free ones."""
    memory: float | None = Field(None, gt=0, le=1)
    """The fraction of each GPU's memory to take. Left out: vLLM's default, or 0.8 for a `pipeline` if
    vLLM does not measure what it needs."""
    share: float | None = Field(None, gt=0, lt=1)
    """The fraction to take instead if the server has to share a GPU with another."""
    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs a key: VLLM_API_KEY, or a generated one."""
    port: int | None = Field(None, ge=1, le=65535)
    """The port to listen on. Left out: a free one."""
    command: CommandLine = "vllm"
    """The command before `serve MODEL`, such as another environment's vllm or a container's command line."""
    args: CommandLine = ()
    """More flags for `vllm serve`, as a list or as one line."""
    env: dict[str, str] = Field(default_factory=dict)
    """More environment variables for the server. Export secrets in the shell instead."""
    startup: float = Field(3600, gt=0)
    """Seconds that the server may take to become healthy, downloads included."""
    restarts: int = Field(2, ge=0)
    """How many times a server that dies is restarted."""
    weights: float | None = Field(None, gt=0, le=10**5)
    """The GiB that the weights take. The memory check uses it if the model's files cannot be found."""
    check: bool = True
    """Refuse to start if the program, the GPUs, the driver or the disk fails its check."""

    @model_validator(mode="wrap")
    @classmethod
    def _accept_true(cls, value: Any, validate: Callable[[Any], Self]) -> Self:
        return validate({} if str(value).lower() in ("true", "yes") else value)

    @field_validator("host")
    @classmethod
    def _check_host(cls, host: str) -> str:
        try:
            return str(ip_address("127.0.0.1" if host == "localhost" else host))
        except ValueError:
            raise ValueError(
                f"{host!r} is not an IP address; write 0.0.0.0 to accept connections from other nodes"
            ) from None

    @field_validator("command", "args")
    @classmethod
    def _check_flags(cls, value: CommandLine) -> CommandLine:
        for word in split_command(value):
            if key := _RESERVED_FLAGS.get(word.partition("=")[0].replace("_", "-")):
                raise ValueError(f"{word.partition('=')[0]} is set by evolve; use {key}")
        return value

    @field_validator("env")
    @classmethod
    def _check_variables(cls, env: dict[str, str]) -> dict[str, str]:
        for name in env:
            if not name.isidentifier():
                raise ValueError(f"{name!r} cannot name a variable; use letters, digits and _")
            if _SECRET.fullmatch(name):
                raise ValueError(f"{name} is a secret, and study files get shared; export it in the shell")
            if name == "CUDA_VISIBLE_DEVICES":
                raise ValueError(f"{name} would override what Slurm gives the job; use `gpus`")
        return env

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if not split_command(self.command):
            raise ValueError("`command` is empty; leave it out to use `vllm`")
        if self.gpus and not len(self.gpus) == len(set(self.gpus)) == self.size:
            raise ValueError(
                f"`gpus` lists which GPUs to use, and tensor_parallel times data_parallel is {self.size}; "
                f"list that many different ones, like {list(range(self.size))}, or raise one of those two"
            )
        return self

    @property
    def size(self) -> int:
        """The number of GPUs that the server needs."""
        return self.tensor_parallel * self.data_parallel

    @property
    def flags(self) -> dict[str, str]:
        """The flags in `args`, spelt with hyphens, each with the word that follows it."""
        words = split_command(self.args)
        pairs = [(word.partition("="), after) for word, after in zip(words, [*words[1:], ""], strict=False)]
        return {
            name.replace("_", "-"): value or after for (name, _, value), after in pairs if name[:1] == "-"
        }


def split_command(value: CommandLine) -> list[str]:
    """Return a command as a list of arguments. A string is split as by a shell, but nothing is expanded."""
    return shlex.split(value) if isinstance(value, str) else list(value)
