from benchmarks.traffic import write_json_lines
from tests.drift.scenes import traffic


def test_the_incidents_of_the_last_release_stay_with_what_was_done_to_them(
    released, ragmon, tmp_path
):
    stream = traffic()
    parts = [(2,), (0.3, "near_dups"), (1,), (0.3, "lost20")]
    released("ingest", write_json_lines(tmp_path / "a.jsonl", *(stream.records(*p) for p in parts)))
    released("drift")
    released("drift", "acknowledge", 2, "--by", "on-call")
    ended, _ = ragmon("drift", "--json").json

    ragmon("ingest", write_json_lines(tmp_path / "b.jsonl", stream.records(0.2, "lost20")))

    same, continued = ragmon("drift", "--json").json
    assert same == ended
    assert (continued["id"], continued["status"]) == (2, "acknowledged")
    assert ragmon("drift", "accept", 2, "--json").json["status"] == "accepted"
    assert ragmon("drift", "--open", "--json").json == []
