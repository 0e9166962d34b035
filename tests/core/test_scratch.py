from monitor.files import scratch_folder


def test_a_scratch_folder_goes_with_its_process_and_no_sooner(tmp_path):
    left_by_a_kill = tmp_path / "scratch-dead"
    left_by_a_kill.mkdir()
    (left_by_a_kill / "spill").write_text("a user's question")
    with scratch_folder(tmp_path) as first, scratch_folder(tmp_path) as second:
        assert set(tmp_path.iterdir()) == {first, second}
    assert not list(tmp_path.iterdir())
