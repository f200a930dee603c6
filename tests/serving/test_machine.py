"""The checks of a machine. conftest.py says where the descriptions of nodes and models come from."""

import json
import re
import shutil
import subprocess
import tomllib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest

from evolve.errors import InputError
from evolve.models.settings import ModelSettings
from evolve.serving import model_files, software
from evolve.serving.gpus import read_gpus, usable_gpus
from evolve.serving.installation import Installation
from evolve.serving.memory import memory_need
from evolve.serving.model_files import ModelFiles, read_model_files
from evolve.serving.placement import required_servers
from evolve.study.checks.machine import machine_checks, require_machine
from evolve.study.plan import load_plan
from evolve.study.run import run_study
from evolve.study.settings import load_study

ROOT = Path(__file__).parents[2]
GIB = 2**30


def checked(study):
    return {check.name: check for check in machine_checks(load_plan(study))}


def failures(study):
    return {name: check.message for name, check in checked(study).items() if not check.ok}


def warnings(study):
    return {name: check.message for name, check in checked(study).items() if check.status == "warning"}


@pytest.fixture
def shipped(home, weights, installed_vllm):
    """Loads a study of runs/, with its models' descriptions in place."""
    installed_vllm()

    def load(name):
        study = replace(load_study(ROOT / "runs" / f"{name}.yaml"), base=home)
        for model in study.models.values():
            weights(home, model.model)
        return study

    return load


@pytest.fixture
def dense(home, write_study, weights):
    return lambda **serve: write_study(answerer={"model": weights(home, "dense"), "serve": serve or True})


@pytest.mark.parametrize("card", [40, 48, 80])
def test_the_recommended_study_fits_one_card_with_room_for_scoring(shipped, node, card):
    node(card)
    checks = checked(shipped("medframeqa"))
    assert {check.status for check in checks.values()} == {"ok"}
    assert "80% of the NVIDIA" in checks["memory: answerer"].message


@pytest.mark.parametrize(
    ("name", "cards", "too_large", "fix"),
    [
        ("medframeqa", [24], ["answerer"], "`answerer.serve.tensor_parallel: 2`"),
        ("paper", [40], ["answerer", "proposer"], "a GPU of its own"),
        ("paper", [48], ["answerer", "proposer"], "remove `proposer`"),
        ("paper", [40, 40], ["proposer"], "`proposer.serve.tensor_parallel: 2`"),
        ("paper", [80], [], ""),
        ("paper", [80, 80], [], ""),
    ],
)
def test_a_study_that_cannot_fit_says_what_to_do(shipped, node, name, cards, too_large, fix):
    node(*cards)
    study = shipped(name)
    found = {name: message for name, message in warnings(study).items() if "does not fit" in message}
    assert (list(found), failures(study)) == ([f"memory: {role}" for role in too_large], {})
    assert fix in " ".join(found.values())


@pytest.mark.parametrize(("card", "fits"), [(24, False), (40, True)])
def test_the_recommended_study_is_judged_without_the_hub(home, installed_vllm, node, card, fits):
    installed_vllm()
    node(card)
    check = checked(replace(load_study(ROOT / "runs/medframeqa.yaml"), base=home))["memory: answerer"]
    assert (check.status == "ok", "22.8 GiB of weights" in check.message) == (fits, True)
    assert "cache is unknown, and is not counted" in check.message


def test_the_paper_on_one_large_card_is_called_tight(shipped, node):
    node(80)
    check = checked(shipped("paper"))["memory: answerer"]
    assert check.status == "warning"
    # 34% of 81,559 MiB.
    assert re.search(r"22\.8 GiB of weights.*may take 27\.1 GiB.*tight", check.message)


def test_a_model_that_seems_too_large_is_warned_of_and_tried(shipped, node, caplog):
    node(24)
    require_machine(load_plan(shipped("medframeqa")))
    assert re.search(r"memory: answerer: .*does not fit.*tensor_parallel: 2", caplog.text)


def test_run_refuses_before_it_reads_the_data_or_starts_a_server(shipped, node, home):
    node(40, driver="535.129.03")
    with pytest.raises(InputError, match=r"(?s)driver: answerer: .*serve\.check: false"):
        run_study(shipped("medframeqa"), home / "out")
    assert not (home / "out").exists()
    assert not (home / "starts.jsonl").exists()


def test_the_checks_can_be_overruled(dense, node, installed_vllm):
    installed_vllm()
    node(24, driver="535.129.03")
    with pytest.raises(InputError, match="too old"):
        require_machine(load_plan(dense()))
    require_machine(load_plan(dense(check=False)))


@pytest.mark.parametrize(
    ("driver", "cuda", "advice"),
    [
        ("580.95.05", "13.0", None),
        ("535.129.03", "12.9", None),
        ("535.129.03", "13.0", r"too old for CUDA 13\.0.*580 or later.*for CUDA 12.*cuda-compat-13-0"),
        # This one knows no `compute_cap`, and a build for CUDA 12 would not help.
        ("470.82.01", "13.0", r"580 or later, or on a data-centre GPU"),
        ("470.82.01", "12.9", r"525 or later"),
    ],
)
def test_the_driver_is_compared_with_the_cuda_of_vllms_own_environment(
    dense, node, installed_vllm, driver, cuda, advice
):
    installed_vllm(cuda=cuda)
    node(40, driver=driver)
    found = failures(dense())
    assert list(found) == (["driver: answerer"] if advice else [])
    assert not advice or re.search(advice, found["driver: answerer"])


def test_an_old_driver_is_found_before_vllm_is_installed(dense, node):
    node(40, driver="550.54.15")
    assert list(failures(dense(command="no-such-vllm"))) == ["program: answerer", "driver: answerer"]


def test_compatibility_libraries_and_containers_are_not_judged(dense, node, installed_vllm):
    installed_vllm()
    node(40, driver="535.129.03")
    for serve in ({"env": {"LD_LIBRARY_PATH": "/usr/local/cuda/compat"}}, {"command": "env vllm"}):
        check = checked(dense(**serve))["driver: answerer"]
        assert (check.ok, check.message[:20]) == (True, "Could not be checked")


def test_a_container_may_have_a_newer_cuda_library_than_the_driver_and_no_nvidia_smi(
    dense, node, installed_vllm, program, monkeypatch
):
    installed_vllm()
    node(40, driver="535.129.03")
    for major, ok in ((12, False), (13, True)):
        monkeypatch.setattr(software, "library_cuda", lambda major=major: major)
        assert checked(dense())["driver: answerer"].ok == ok
    smi = program("nvidia-smi", "")
    smi.unlink()
    monkeypatch.setenv("PATH", str(smi.parent))
    assert list(failures(dense())) == ["driver: answerer"]
    monkeypatch.setattr("evolve.study.checks.hardware.library_cuda", lambda: 13)
    assert failures(dense()) == {}


def test_an_nvidia_smi_that_is_slow_refuses_nothing(dense, installed_vllm, monkeypatch):
    def slow(_):
        raise subprocess.TimeoutExpired("nvidia-smi", 20)

    installed_vllm()
    monkeypatch.setattr("evolve.serving.gpus._query", slow)
    assert checked(dense())["driver: answerer"].status == "skipped"
    require_machine(load_plan(dense()))


def test_a_context_given_as_a_flag_sets_the_cache(dense, node, installed_vllm):
    installed_vllm()
    node(24)
    # 32 layers of 8 heads of 128 numbers, twice, at two bytes: 128 KiB for each token.
    assert "8.0 GiB of cache" in warnings(dense(context=65536))["memory: answerer"]
    assert (
        "0.5 GiB of cache"
        in checked(dense(context=65536, args="--max-model-len 4096"))["memory: answerer"].message
    )


def test_a_broken_driver_and_an_old_card_fail(dense, node, installed_vllm, program):
    installed_vllm()
    node("volta")
    assert "compute capability 7.0" in failures(dense())["driver: answerer"]
    program("nvidia-smi", "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
    assert "version mismatch" in failures(dense())["driver: answerer"]
    installed_vllm(cuda=None)
    assert failures(dense()) == {}


def test_versions_of_packages(dense, node, installed_vllm):
    node(40)
    installed_vllm(transformers="5.27.1")
    assert "pip install 'transformers<5.26.0,>=5.16.1'" in failures(dense())["packages: answerer"]
    installed_vllm(vllm="0.21.0")
    assert checked(dense())["packages: answerer"].status == "warning"


def test_python_and_glibc_matter_while_vllm_is_to_be_installed(dense, node, installed_vllm, monkeypatch):
    node(40)
    installed_vllm()
    monkeypatch.setattr(software, "sys", SimpleNamespace(version_info=(3, 15, 0)))
    monkeypatch.setattr(software.platform, "libc_ver", lambda: ("glibc", "2.28"))
    assert list(failures(dense(command="no-such-vllm"))) == ["python", "glibc", "program: answerer"]
    assert failures(dense()) == {}


def test_the_extras_ask_for_what_the_checks_do_and_can_be_installed_together():
    from packaging.requirements import Requirement

    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert f"vllm>={software.OLDEST_VLLM}" in extras["vllm"]
    (transformers,) = (Requirement(text) for text in extras["local"] if text.startswith("transformers"))
    # vLLM 0.35 takes nothing from 5.26 on.
    assert list(transformers.specifier.filter(["5.24", "5.25"])) == [software.OLDEST_TRANSFORMERS]


def test_a_qwen_model_in_process_needs_torchvision(tmp_path):
    def install(name, version):
        (tmp_path / f"{name}-{version}.dist-info").mkdir()
        (tmp_path / f"{name}-{version}.dist-info" / "METADATA").write_text(
            f"Name: {name}\nVersion: {version}"
        )

    def check(kind):
        files = ModelFiles(1, 0, {"model_type": kind, "vision_config": {}}, {})
        return software.check_local_packages("packages", Installation((str(tmp_path),)), files)

    assert "'.[local]'" in check("idefics3").message
    install("torch", "2.13.0")
    install("transformers", "5.25.0")
    assert check("idefics3").ok
    assert "'.[local,torchvision]'" in check("qwen2_5_vl").message
    install("torchvision", "0.28.0")
    assert check("qwen2_5_vl").ok


def test_memory_that_others_use_and_memory_that_is_unknown(dense, node, installed_vllm):
    installed_vllm()
    node(40, used=30_000)
    assert "Only 10.7 GiB are free" in warnings(dense())["memory: answerer"]
    assert checked(dense(args="--cpu_offload_gb=8"))["memory: answerer"].status == "skipped"
    node("unified")
    assert checked(dense())["memory: answerer"].status == "skipped"


def test_a_long_context_can_be_what_does_not_fit(dense, node, installed_vllm):
    installed_vllm()
    node(24)
    assert warnings(dense()) == {}
    assert "lower `answerer.serve.context`" in warnings(dense(context=65536))["memory: answerer"]


def test_a_vllm_that_measures_its_memory_may_take_the_whole_gpu(
    home, write_study, weights, node, installed_vllm
):
    def memory(serve=True, **keys):
        answerer = {"model": weights(home, "dense"), "serve": serve}
        checks = checked(write_study(answerer=answerer, strategies=["pipeline"], **keys))
        assert checks["memory: answerer"].status == "ok"
        return re.search(r"\d+%", checks["memory: answerer"].message)[0], "headroom: answerer" in checks

    node(40)
    installed_vllm(flags=["--enable-extensible-kv-cache"])
    assert memory() == ("100%", False)
    assert memory({"memory": 0.9}) == ("90%", False)
    assert memory({"args": "--no-enable-extensible-kv-cache"}) == ("80%", False)
    assert memory(proposer={"model": weights(home, "mixture")}) == ("80%", False)
    installed_vllm()
    assert memory({"memory": 0.9}) == ("90%", True)


@pytest.mark.parametrize(("kernels", "status"), [(None, "warning"), ("0.7.5", "warning"), ("0.7.6", "ok")])
def test_missing_kernels_are_warned_of(dense, node, installed_vllm, kernels, status):
    node(40)
    installed_vllm(
        packages={"flashinfer_python": "0.7.6"} | ({"flashinfer_cubin": kernels} if kernels else {})
    )
    check = checked(dense())["kernels: answerer"]
    assert (check.status, "vllm download-kernels" in check.message) == (status, status == "warning")


@pytest.mark.parametrize(
    ("how", "mode"),
    [
        ({"serve": True}, {}),
        ({}, {"every": True}),
        ({"serve": True}, {"queued": True}),
        ({"device": "cuda"}, {}),
    ],
)
def test_no_estimate_of_memory_refuses_a_run(
    home, write_study, weights, node, installed_vllm, monkeypatch, how, mode
):
    installed_vllm()
    node(24, used=24000)
    monkeypatch.setattr("evolve.serving.installation.Installation.cuda", "13.0")
    answerer = {"model": weights(home, "cyankiwi/Qwen3-Coder-Next-AWQ-4bit"), **how}
    plan = load_plan(write_study(answerer=answerer, strategies=["pipeline"], slurm={"gpu_memory": 1}))
    require_machine(plan, **mode)
    memory = [check for check in machine_checks(plan, **mode) if check.name == "memory: answerer"]
    assert [(check.ok, check.status) for check in memory] == [(True, "warning")]


def test_shares_that_leave_a_pipeline_no_room_are_warned_of(write_study, node, installed_vllm):
    installed_vllm()
    node(80)
    models = {
        "answerer": {"model": "a", "serve": {"share": 0.34}},
        "proposer": {"model": "p", "serve": {"share": 0.62}},
    }
    assert checked(write_study(**models, strategies=["pipeline"]))["headroom: answerer"].status == "warning"
    assert "headroom: answerer" not in checked(write_study(**models))


@pytest.mark.parametrize(
    ("name", "serve", "expected"),
    [
        # Keys and values of 8 heads of 128, in 2 bytes, for 32 layers and 8,192 tokens.
        ("dense", {}, (16 * GIB, GIB)),
        ("dense", {"tensor_parallel": 2}, (8 * GIB, GIB / 2)),
        # A state of 32 x 128 x 128 floats is 2 MiB, and a block has 10 pages.
        ("mixture", {}, (24_488_298_779, 32 * 20 * 2**20)),
        ("mixture", {"args": "--max-num-seqs 256"}, (24_488_298_779, 256 * 20 * 2**20)),
    ],
)
def test_the_estimate(home, weights, name, serve, expected):
    model = ModelSettings(model=weights(home, name), serve=serve)
    (placement,) = required_servers({"answerer": model})
    need = memory_need(placement, read_model_files(model, home), shard_experts=False)
    assert (need.weights, need.cache) == expected


def test_visible_gpus_are_matched_by_number_or_uuid(node, monkeypatch):
    def totals(visible):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        found = usable_gpus(read_gpus())
        return found and [gpu.total >> 20 for gpu in found]

    node(24, 80)
    assert totals("GPU-00000001,GPU-00000000") == [81559, 24564]
    assert totals("MIG-1234") is None
    # CUDA and nvidia-smi may number different cards differently.
    assert totals("1") is None
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert totals("1") == [81559]


@pytest.fixture
def hub(home, tmp_path, monkeypatch):
    """A hub that lists one model, and notes which files are downloaded."""
    sizes = {
        "config.json": 2,
        "model-00001-of-00002.safetensors": 5 * GIB,
        "model-00002-of-00002.safetensors": None,
        "consolidated.safetensors": 8 * GIB,
        "onnx/model.safetensors": GIB,
    }
    listing = SimpleNamespace(
        sha="a" * 40, siblings=[SimpleNamespace(rfilename=name, size=size) for name, size in sizes.items()]
    )
    downloads = []

    def download(name, file, revision, local_dir):
        downloads.append(file)
        (Path(local_dir) / file).write_text(json.dumps({"torch_dtype": "bfloat16"}))

    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: listing)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(
        huggingface_hub, "get_hf_file_metadata", lambda *_, **__: SimpleNamespace(size=3 * GIB)
    )
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    model_files._on_hub.cache_clear()
    yield downloads
    model_files._on_hub.cache_clear()


def test_sizes_come_from_the_listing_and_the_disk_must_hold_what_is_missing(
    hub, write_study, node, installed_vllm, tmp_path, monkeypatch
):
    installed_vllm()
    node(40)
    study = write_study(answerer={"model": "lab/vlm", "serve": True})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=6 * GIB))
    assert re.match(
        r"8\.0 GiB of weights must be downloaded.*6\.0 GiB free.*HF_HOME", failures(study)["disk"]
    )
    assert hub == ["config.json"]
    repository = tmp_path / "hub" / "models--lab--vlm"
    snapshot = repository / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("a" * 40)
    (snapshot / "config.json").write_text("{}")
    with (snapshot / "model-00001-of-00002.safetensors").open("wb") as file:
        file.truncate(5 * GIB)
    assert checked(study)["disk"].message.startswith("3.0 GiB of weights")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert "evolve fetch" in failures(study)["model: answerer"]
    (snapshot / "model-00002-of-00002.safetensors").write_text("x")
    assert failures(study) == {}


def test_a_hub_that_cannot_be_reached_fails_nothing(hub, write_study, node, installed_vllm, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError("no route")

    installed_vllm()
    node(40)
    monkeypatch.setattr(huggingface_hub, "model_info", unreachable)
    checks = checked(write_study(answerer={"model": "lab/vlm", "serve": True}))
    assert [checks[name].status for name in ("model: answerer", "memory: answerer", "disk")] == [
        "skipped"
    ] * 3


def test_a_grid_is_refused_for_its_last_answerer_before_its_first_starts(
    home, write_study, weights, node, installed_vllm
):
    installed_vllm()
    node(24)
    answerers = [{"model": weights(home, name), "serve": True} for name in ("dense", "mixture")]
    answerers[1]["serve"] = {"command": "no-such-vllm"}
    with pytest.raises(InputError, match=r"^program: answerer \(mixture\): "):
        run_study(write_study(answerer=answerers), home / "out")
    assert not (home / "starts.jsonl").exists()
    answerers[1]["serve"]["check"] = False
    require_machine(load_plan(write_study(answerer=answerers)))
