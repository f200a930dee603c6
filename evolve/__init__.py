"""vqa-evolve. The names in `__all__` are the public API; the subpackages are not."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Imported on first use, so that `evolve --help` loads none of the heavy libraries.
_HOMES = {
    "EvolveError": "errors",
    "InputError": "errors",
    "RunError": "errors",
    # One function for each command.
    "check_data": "data.check",
    "make_split": "data.split.make",
    "evaluate": "evaluation.evaluate",
    "predict": "evaluation.predict",
    "serve_endpoint": "evaluation.endpoint.server",
    "audit": "evaluation.audit",
    "compare": "evaluation.compare",
    "init_study": "study.init",
    "estimate_study": "study.estimate",
    "run_study": "study.run",
    "replay_study": "study.replay",
    "study_status": "study.status",
    "write_report": "report.write",
    "export_outcomes": "study.export",
    "look_up_item": "study.lookup.look_up",
    "diagnose_study": "study.checks.doctor",
    "fetch_study": "study.fetch",
    "serve_study": "study.serve",
    "launch_study": "slurm.launch",
    "convert_questions": "apps.convert.conversion",
    "validate_conversion": "apps.convert.validation",
    "score_descriptions": "apps.describe.score",
    "correct_descriptions": "apps.describe.correct",
    "export_dialogues": "apps.describe.export",
    "train_on_dialogues": "apps.describe.training.run",
    "draw_fundus_cases": "apps.probe.cases.fundus",
    "train_policy": "apps.probe.policies.training",
    "run_probe": "apps.probe.run",
    "bench_policies": "apps.probe.bench",
    # For answering questions in a program.
    "Predictor": "evaluation.predictor",
    "PredictorAnswer": "evaluation.answering",
    # For reading data.
    "read_items": "data.reader",
    "DataSource": "data.source",
    # For writing a rule.
    "Block": "rules.base",
    "Decision": "rules.base",
    "Question": "rules.base",
    "Wording": "rules.base",
    "Strategy": "rules.base",
    "View": "rules.base",
    "TrainingSet": "rules.base",
    "Example": "rules.base",
    "show": "rules.views",
    "Ask": "models.types",
    "Call": "models.types",
    "Message": "models.types",
    "Reply": "models.types",
    "Picture": "data.images.picture",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evolve' has no attribute {name!r}")
    return getattr(import_module(f"evolve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
