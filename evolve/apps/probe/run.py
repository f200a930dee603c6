"""`run_probe`, which questions a model and reports on all the models in the output folder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from evolve.apps.probe.answers import (
    AnswerTable,
    case_items,
    fingerprint,
    load_comparable_answers,
    save_answers,
)
from evolve.apps.probe.cases.case import ProbeCase
from evolve.apps.probe.cases.reader import read_cases
from evolve.apps.probe.evaluator import ModelFinding, PolicyEvaluator
from evolve.apps.probe.game import Game
from evolve.apps.probe.policies.stored import save_policy
from evolve.apps.probe.policies.training import DEFAULT_POLICY, choose_policy
from evolve.apps.probe.report.comparison import ModelComparison, compare_models
from evolve.apps.probe.report.page import evidence, headline, write_probe_page
from evolve.apps.probe.report.tables import label
from evolve.apps.probe.task import DEFAULT_TASK, load_task
from evolve.data.images.prepare import file_digests
from evolve.errors import InputError
from evolve.evaluation.cases import check_metadata, check_positions, present
from evolve.evaluation.diagnostics import warn, warn_of_answers, warn_of_tie_break
from evolve.evaluation.example_images import cache_example_images
from evolve.evaluation.outcomes import Outcomes
from evolve.evaluation.output import settings_of
from evolve.evaluation.task import (
    Condition,
    EvalTask,
    Given,
    run_task,
    standalone_image_settings,
)
from evolve.messages import counted, simulated_prefix
from evolve.models.open import require_resumable
from evolve.models.settings import ModelSettings, model_settings
from evolve.progress import Watcher
from evolve.records.events import Positions
from evolve.records.folder import write_record
from evolve.records.jsonl import header
from evolve.records.lease import leased
from evolve.records.outputs import Outputs, json_lines
from evolve.render.text import one_line
from evolve.rules.base import Block
from evolve.rules.registry import load_strategy


@dataclass(frozen=True)
class ProbeResult:
    """The outcome of `run_probe`. Printing it gives a summary of each model."""

    task: str
    criteria: str
    policy: str
    cases: int
    # Every model in the folder that was asked these questions about these images.
    models: tuple[ModelFinding, ...]
    # In nats, for the chosen policy, `textbook` and `random`. The values are None with a single model.
    information_radius: dict[str, float | None]
    # The distinct calls that the model just probed needed, and how many of them were not in the log.
    calls: int
    new_calls: int
    simulated: bool
    warnings: tuple[str, ...]
    summary: tuple[str, ...]
    report: Path

    def __str__(self) -> str:
        calls = f"{counted(self.calls, 'call')} ({self.new_calls:,} new)."
        return "\n".join([*self.summary, calls, f"Report: {self.report}"])


def run_probe(
    cases: str | Path,
    out: str | Path,
    model: str | Given | ModelSettings,
    *,
    policy: str | Path = DEFAULT_POLICY,
    task: str | Path = DEFAULT_TASK,
    criteria: str | None = None,
    strategy: str | Path | Block = "fixed",
    name: str | None = None,
    positions: Positions = "published",
    images: Given | None = None,
    show_images: bool = True,
    seed: int = 0,
    max_calls: int | None = None,
    progress: Watcher | None = None,
) -> ProbeResult:
    """Ask a model every question about every case, follow `policy` through its answers, and write a report.

    `policy` is the file of a saved policy, or the name of a policy to fit to the cases' true answers. `model`
    and `images` are as for `evaluate`. Repeating the call resumes, and all the models probed into one `out`
    are compared.
    """
    check_positions(positions)
    game, folder = Game(load_task(task), criteria), Path(out)
    require_resumable(folder)
    if folder.resolve().is_relative_to(Path(cases).expanduser().resolve()):
        raise InputError(
            f"{folder} is within {cases}, so the report's figures would later be read as cases. "
            "Give an --out outside it."
        )
    _outputs(folder).require_free(["policy-used.json", "streams.jsonl", "probe.json"])
    probe_cases = read_cases(cases, game)
    eval_task = _load_eval_task(game, probe_cases, strategy, model, images)
    digests = eval_task.digests
    questions_hash = fingerprint(
        [game.questions, {item.id: [item.question, digests[item.id]] for item in eval_task.items}]
    )
    policy_name, chosen = choose_policy(game, policy, np.array([case.truth for case in probe_cases]), seed)
    shown, rule = present(eval_task.items, positions), eval_task.block.rule
    warnings = warn_of_tie_break(rule, eval_task.block, shown)
    evaluation = run_task(eval_task, {"all": Condition(shown)}, "published", folder, max_calls, progress)
    answers = _answers(game, probe_cases, evaluation.outcomes["all"])
    warnings += warn_of_answers(rule, evaluation.outcomes["all"]) + _warn_of_constant_answers(answers)
    settings = settings_of(eval_task, evaluation) | {"positions": positions}
    variant = f"{rule}, balanced" if positions == "balanced" else rule
    name = one_line(name or f"{Path(eval_task.model.model).name} ({variant})")
    warnings = [warning.removeprefix(f"{rule}: ") for warning in warnings]
    with leased(folder):
        save_answers(
            folder,
            AnswerTable(name, questions_hash, evaluation.simulated, answers, tuple(warnings), settings),
        )
        answer_tables = load_comparable_answers(folder, questions_hash, game, probe_cases)
        comparison = compare_models(
            policy_name, PolicyEvaluator(game, probe_cases, chosen, seed), answer_tables, seed
        )
        save_policy(folder / "policy-used.json", game, policy_name, chosen)
        _write_streams(folder / "streams.jsonl", comparison)
        page = write_probe_page(folder / "report", comparison, show_images)
        result = _result(comparison, evaluation.usage.calls, evaluation.new_calls, page)
        write_record(folder / "probe.json", "probe", asdict(result) | {"report": "report/index.html"})
    return result


def _load_eval_task(
    game: Game,
    cases: Sequence[ProbeCase],
    strategy: str | Path | Block,
    model: str | Given | ModelSettings,
    images: Given | None,
) -> EvalTask:
    block, items = load_strategy(strategy), [item for case in cases for item in case_items(game, case)]
    cache_example_images(strategy, block)
    check_metadata(block.metadata, items)
    prep = standalone_image_settings(block, images, "a probe")
    return EvalTask(block, items, [], model_settings(model, "the model"), prep, digests=file_digests(items))


def _answers(game: Game, cases: Sequence[ProbeCase], outcomes: Outcomes) -> dict[str, str]:
    characters = "".join({"A": "y", "B": "n", None: "-"}[outcome.prediction] for outcome in outcomes)
    return {case.id: characters[at * game.size : (at + 1) * game.size] for at, case in enumerate(cases)}


def _warn_of_constant_answers(answers: dict[str, str]) -> list[str]:
    characters = "".join(answers.values())
    warnings = [
        f"{characters.count(word[0]) / len(characters):.0%} of all answers are {word}. "
        "Only --positions balanced can show whether the model prefers the word or its position."
        for word in ("yes", "no")
        if characters.count(word[0]) > 0.95 * len(characters)
    ]
    return warn(*warnings)


def _outputs(folder: Path) -> Outputs:
    return Outputs(folder, "probe run", "probe.json")


def _write_streams(path: Path, comparison: ModelComparison) -> None:
    game = comparison.evaluator.game
    rows = (
        {"model": model.finding.name, "simulated": model.finding.simulated, "case": case.id}
        | {"truth": game.true_grade(case.truth), "grade": stream.grade}
        | {"turns": [[*game.questions[q], answer, case.answer(q)] for q, answer in stream.turns]}
        for model in comparison.models
        for case, stream in zip(comparison.evaluator.cases, model.streams, strict=True)
    )
    _outputs(path.parent).write({path.name: json_lines([header("probe-streams"), *rows])})


def _result(comparison: ModelComparison, calls: int, new_calls: int, page: Path) -> ProbeResult:
    game, findings = comparison.evaluator.game, tuple(model.finding for model in comparison.models)
    summary = []
    for finding in findings:
        summary.append(f"{label(finding)}: {headline(comparison, finding)}")
        summary += [f"  {line}" for line in evidence(comparison, finding)]
    if len(findings) > 1:
        radii = ", ".join(f"{one_line(view.name)} {view.radius:.3f}" for view in comparison.policies)
        summary.append(f"{simulated_prefix(comparison.simulated)}Information radius: {radii}.")
    return ProbeResult(
        task=game.task.name,
        criteria=game.criteria,
        policy=comparison.policies[0].name,
        cases=len(comparison.evaluator.cases),
        models=findings,
        information_radius={view.name: view.radius for view in comparison.policies},
        calls=calls,
        new_calls=new_calls,
        simulated=comparison.simulated,
        warnings=tuple(comparison.warnings),
        summary=tuple(summary),
        report=page,
    )
