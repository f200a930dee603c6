import json
import shlex
from pathlib import Path

import pytest
import yaml

from evolve import InputError, audit, evaluate, replay_study, run_study, study_status, write_report
from evolve.rules.files import rules_in
from evolve.rules.registry import load_rules
from evolve.slurm.jobs import run_report, run_task
from evolve.slurm.snapshot import snapshot, snapshot_file
from evolve.study.plan import load_plan
from evolve.study.prepare_plan import freeze_plan, prepare_plan

SOURCE = '''
from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import Field

from evolve import Block, Decision, show

with open({witness!r}, "a") as witness:
    witness.write(__file__ + "\\n")


class Sampled(Block):
    """Takes the commonest of several free replies."""

    rule: Literal["sampled"]
    samples: int = Field(ge=1, le=3)
    """How many replies to draw."""

    async def decide(self, question, ask):
        order = tuple(range(len(question.options)))
        view = await show(self, question, ask, order, self.instructions, free=True, samples=self.samples)
        return Decision(view.choice, (view,))
'''
START = {
    "rule": "sampled",
    "system": "",
    "caption": "",
    "instructions": "Pick one.",
    "prefix": "",
    "samples": 2,
}


@pytest.fixture
def rule(tmp_path):
    """The path of a rule's file, which notes in `ran` each time that it is run."""
    path = tmp_path / "my rule.py"
    path.write_text(SOURCE.format(witness=str(tmp_path / "ran")))
    return path


@pytest.fixture
def study(tmp_path, rule):
    rows = [
        {"id": n, "question": f"Q{n}?", "options": list("wxyz"), "answer": "ABCD"[n % 4]} for n in range(40)
    ]
    (tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    keys = {"data": "items.jsonl", "answerer": {"model": "simulated"}, "rules": rule.name, "seeds": [0]}
    keys |= {"strategies": [{"use": START}], "budgets": [2], "search": {"islands": 2, "mini": 8}}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(keys))
    return tmp_path / "study.yaml"


def runs_of(tmp_path):
    return (tmp_path / "ran").read_text().splitlines()


def test_a_study_runs_its_own_rule_and_nothing_else_does_unless_asked(tmp_path, rule, study):
    out = tmp_path / "out"
    run_study(study, out)
    original = rule.read_text()
    rule.write_text(original + "\n# Edited.\n")
    study_status(out), write_report(out)
    with pytest.raises(InputError, match=r"own rule 'sampled'.*only if you ask.*--rules") as refusal:
        replay_study(out)
    with pytest.raises(InputError, match="was not run, because it is not a file that the study ran"):
        replay_study(out, rules=rule)
    assert runs_of(tmp_path) == [str(rule)]

    copy = Path(shlex.split(str(refusal.value).partition(" add ")[2])[1])
    assert copy.read_text() == original
    assert replay_study(out, rules=copy).results == 1
    assert runs_of(tmp_path)[1:] == [str(copy)]
    assert "--rules" in (out / "report/winner.yaml").read_text()

    with pytest.raises(InputError, match=r"the file of the rule 'sampled' has changed .* original as rules/"):
        run_study(study, out)
    rule.write_bytes(original.replace("\n", "\r\n").encode("utf-8-sig"))
    assert len(run_study(study, out).runs) == 1


def test_folds_run_the_rule_and_replay_it_only_when_asked(tmp_path, rule, study):
    study.write_text(study.read_text() + "folds: 2\n")
    run_study(study, tmp_path / "out")
    with pytest.raises(InputError, match="only if you ask"):
        replay_study(tmp_path / "out")
    assert replay_study(tmp_path / "out", rules=rule).results == 2


def test_queued_jobs_run_the_rule_as_it_was_at_launch(tmp_path, rule, study):
    out = tmp_path / "out"
    prepared = prepare_plan(load_plan(study), out)
    freeze_plan(prepared)
    snapshot_file(out).parent.mkdir()
    snapshot_file(out).write_text(snapshot(prepared.plan, out))
    rule.write_text("raise SystemExit")
    run_task(out, 0, 1)
    assert len(run_report(out).runs) == 1


def test_eval_and_audit_take_the_file_each_time_and_record_it(tmp_path, rule, study):
    (tmp_path / "start.yaml").write_text(yaml.safe_dump(START))
    given = tmp_path / "start.yaml", tmp_path / "items.jsonl", tmp_path / "out", "simulated"
    assert evaluate(*given, rules=rule).calls == 2 * 40
    stored = json.loads((tmp_path / "out/eval.json").read_text())
    assert stored["rule_file"] == {"file": rule.name, "sha256": load_rules(rule)["sampled"].digest}
    assert audit(*given, rules=[str(rule)]).items == 40
    with pytest.raises(InputError, match=r"no rule 'sampled'.*--rules"):
        evaluate(*given)


def test_a_proposer_sees_the_docstrings_of_a_files_keys(rule):
    fields = rules_in(load_rules(rule)["sampled"])["sampled"].model_fields
    assert fields["samples"].description == "How many replies to draw."


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Sampled(Block):", "class Sampled(Block)", r"SyntaxError: .*line 15"),
        ("from pathlib import Path", "import beside_it", "line 4 cannot be run.*not the files beside it"),
        ("from pathlib import Path", "raise SystemExit(0)", "line 4 cannot be run: SystemExit"),
        ('["sampled"]', '["fixed"]', "a rule called 'fixed' is built in"),
        ('["sampled"]', '["Sampled"]', "one name in lower case"),
        ('Literal["sampled"]', "str", "defines no rule"),
        ("def decide", "def choose", "has no `decide` method"),
    ],
)
def test_a_mistake_in_the_file_is_named(rule, old, new, message):
    rule.write_text(rule.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load_rules(rule)


def test_two_files_cannot_define_one_rule(tmp_path, rule):
    (tmp_path / "other.py").write_text(rule.read_text() + "\n# Another.\n")
    with pytest.raises(InputError, match="both define 'sampled'"):
        load_rules([rule, tmp_path / "other.py"])
