from evolve.models.simulated.items import write_items
from evolve.serving.server import ServerProcess
from evolve.study.plan import load_plan
from evolve.study.run import search_study
from evolve.study.status import study_status


def test_a_grid_serves_one_answerer_at_a_time_with_room_for_every_data_set(
    home, write_study, fake_vllm, monkeypatch
):
    events, start, stop = [], ServerProcess.start, ServerProcess.stop

    def note(verb, action):
        return lambda server: (
            events.append((verb, server.placement.model.model, server.command)) or action(server)
        )

    monkeypatch.setattr(ServerProcess, "start", note("start", start))
    monkeypatch.setattr(ServerProcess, "stop", note("stop", stop))
    write_items(home / "outside", 4, images=5, seed=1)
    data = ["items.jsonl", {"path": "outside/items.jsonl", "test_only": True}]
    study = write_study(
        data=data, answerer=[fake_vllm(name="a"), fake_vllm(name="b")], folds=2, budgets=[0], transfer=False
    )
    search_study(load_plan(study), home / "out")
    # The first answerer has scored the start on the outside data already, so it is not needed again.
    assert [event[:2] for event in events] == [("start", "a"), ("stop", "a"), ("start", "b"), ("stop", "b")]
    assert '{"image": 5' in " ".join(events[0][2]).replace('{"count": ', "")
    assert study_status(home / "out").done
