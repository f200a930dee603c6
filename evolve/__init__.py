"""vqa-evolve. The names in `__all__` are the public API; the subpackages are not."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `evolve --help` loads none of the heavy libraries.
_HOMES = {
    "EvolveError": "errors",
    "InputError": "errors",
    "RunError": "errors",
    # One function for each command.
    "check_data": "data.check",
    "make_split": "data.split",
    "evaluate": "evaluation.evaluate",
    "audit": "evaluation.audit",
    "compare": "evaluation.compare",
    "init_study": "study.init",
    "estimate_study": "cluster.run",
    "run_study": "cluster.run",
    "replay_study": "study.replay",
    "study_status": "study.status",
    "write_report": "report.write",
    "fetch_study": "cluster.fetch",
    "serve_study": "cluster.serve",
    "launch_study": "cluster.launch",
    "convert_questions": "convert.conversion",
    "validate_conversion": "convert.validation",
    "score_descriptions": "describe.score",
    "correct_descriptions": "describe.correct",
    "export_dialogues": "describe.export",
    "draw_fundus_cases": "probe.fundus",
    "train_policy": "probe.training",
    "run_probe": "probe.run",
    "bench_policies": "probe.bench",
    # For reading data.
    "read_items": "data.reader",
    "DataSource": "data.source",
    # For writing a rule.
    "Block": "rules.block",
    "Decision": "rules.block",
    "Question": "rules.block",
    "Wording": "rules.block",
    "Ask": "models.logged",
    "show": "rules.views",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evolve' has no attribute {name!r}")
    return getattr(import_module(f"evolve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
