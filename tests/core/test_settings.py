import pytest

from monitor.config.loading import load_settings
from monitor.errors import InputError


@pytest.fixture
def load(tmp_path):
    def from_toml(text):
        (tmp_path / "ragmon.toml").write_text(text, encoding="utf-8")
        return load_settings(tmp_path / "ragmon.toml")

    return from_toml


def test_the_environment_overrides_the_file_key_by_key(load, monkeypatch):
    monkeypatch.setenv("RAGMON_HTTP__PORT", "9000")
    monkeypatch.setenv("RAGMON_KAFKA__BOOTSTRAP_SERVERS", "a:9092,b:9092")
    monkeypatch.setenv("RAGMON_KAFKA__TOPIC", "007")
    monkeypatch.setenv("RAGMON_SCORES__PIPELINES", '{"Support": "distance"}')
    settings = load('\ufeff[http]\r\nhost = "::1"\r\nport = 1\r\n')
    assert settings.http.base_url == "http://[::1]:9000"
    assert (settings.kafka.bootstrap_servers, settings.kafka.topic) == (["a:9092", "b:9092"], "007")
    assert settings.scores.pipelines == {"Support": "distance"}


def test_only_a_table_is_read_as_json_and_its_keys_can_be_set_singly(monkeypatch):
    for name, text in {
        "GOLDEN__PIPELINES__A__BODY": '{"q": "$query"}',
        "GOLDEN__PIPELINES__A__HEADERS__KEY": "{not json",
        "GOLDEN": '{"concurrency": 2, "pipelines": {"a": {"endpoint": "http://a.test"}}}',
        "GOLDEN__CONCURRENCY": "3",
        "MAPPING__TAGS__TENANT": "user.org",
        "PRIVACY__PATTERNS": "[0-9]{4}",
        "HTTP__PORT": "",
    }.items():
        monkeypatch.setenv(f"RAGMON_{name}", text)
    settings = load_settings()
    replay = settings.golden.pipelines["a"]
    assert (replay.body, replay.headers["key"].get_secret_value()) == ({"q": "$query"}, "{not json")
    assert (settings.golden.concurrency, settings.http.port) == (3, 8741)
    assert settings.mapping.tags == {"tenant": ("user.org",)}
    assert settings.privacy.patterns == ("[0-9]{4}",)

    monkeypatch.setenv("RAGMON_GOLDEN__HEADERS", "Authorization: hunter2")
    with pytest.raises(InputError, match=r"golden.*Use JSON") as refusal:
        load_settings()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("[review]\nsample_sise = 3", "Did you mean review.sample_size?"),
        ("[slak]\nwebhook_url = 'x'", "Did you mean slack?"),
        ("sample_size = 3", "Did you mean review.sample_size?"),
        ("[http]\nport = 'many'", "http.port"),
        ("[schedule]\ntimezone = 'Mars/Olympus'", "schedule.timezone"),
        ("[review]\nschedule = 'mondays'", "five fields"),
        ("[http\n", "line 1"),
    ],
)
def test_a_mistake_in_the_file_is_named(load, text, advice):
    with pytest.raises(InputError) as refused:
        load(text)
    assert advice in str(refused.value)


@pytest.mark.parametrize(
    ("variable", "advice"),
    [
        ("RAGMON_HTTP__PROT", "http.port"),
        ("RAGMON_HTPP__PORT", "RAGMON_HTTP__PORT"),
        ("RAGMON_HTTP_PORT", "RAGMON_HTTP__PORT"),
    ],
)
def test_a_mistyped_variable_suggests_the_right_one(monkeypatch, variable, advice):
    monkeypatch.setenv(variable, "1")
    with pytest.raises(InputError, match=f"Did you mean {advice}"):
        load_settings()


def test_the_variables_that_kubernetes_adds_for_a_service_are_passed_over(monkeypatch):
    monkeypatch.setenv("RAGMON_PORT", "tcp://127.0.0.1:1")
    monkeypatch.setenv("RAGMON_SERVICE_PORT_HTTP", "1")
    assert load_settings().http.port == 8741


def test_a_bad_secret_is_not_repeated_in_the_error(load):
    with pytest.raises(InputError) as refused:
        load("[slack]\nwebhook_url = 'hooks/T000/hunter2'")
    assert "hunter2" not in str(refused.value)


def test_unusable_settings_exit_with_2(ragmon, tmp_path):
    outcome = ragmon("--config", tmp_path / "absent.toml", "sql", "SELECT 1")
    assert outcome.status == 2
    assert "absent.toml" in outcome.err
