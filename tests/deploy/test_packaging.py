import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from monitor.config.loading import load_settings
from tests.support.prometheus import program

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
IMAGE_SETTINGS = dict(re.findall(r"(RAGMON_\w+)=(\S+)", DOCKERFILE))


def compose_config(**variables):
    command = [program("docker-compose"), "-f", ROOT / "deploy/compose/compose.yaml", "config"]
    env = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    resolved = compose_config(GRAFANA_PASSWORD="chosen")
    assert resolved.returncode == 0, resolved.stderr
    # Versions of Compose print ports and volumes in different forms, so the file itself is read.
    return yaml.safe_load((ROOT / "deploy/compose/compose.yaml").read_text())["services"]


def manifests_in(name):
    return list(yaml.safe_load_all((ROOT / "deploy/kubernetes" / name).read_text()))


@pytest.fixture(scope="module")
def manifests():
    return {manifest["kind"]: manifest for manifest in manifests_in("ragmon.yaml")}


def settings_in_the_image(monkeypatch, variables, config=None):
    for name, value in (IMAGE_SETTINGS | variables).items():
        monkeypatch.setenv(name, re.sub(r"\$\{\w+:-}", "", value))
    return load_settings(config)


def test_the_image_is_not_root_and_requires_tokens(monkeypatch):
    settings = settings_in_the_image(monkeypatch, {})
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == ["10001:10001"]
    assert settings.http.tokens_required
    assert f"EXPOSE {settings.http.port}\n" in DOCKERFILE
    assert f"VOLUME {settings.data_dir.parent}\n" in DOCKERFILE


def test_the_images_files_build_the_package_and_are_not_ignored(tmp_path):
    copied = " ".join(re.findall(r"^COPY (?!--)(.*) \S+$", DOCKERFILE, re.MULTILINE)).split()
    assert set(copied) == set(re.findall(r"!(.*)", (ROOT / ".dockerignore").read_text()))
    subprocess.run(["cp", "-r", *copied, tmp_path], cwd=ROOT, check=True)
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--wheel", tmp_path], check=True
    )
    assert list(tmp_path.glob("dist/ragmon-*.whl"))


def test_the_health_check_and_probes_pass_without_a_token(start_daemon, manifests):
    daemon = start_daemon(http__require_tokens=True)
    [container] = manifests["StatefulSet"]["spec"]["template"]["spec"]["containers"]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        path = container[probe]["httpGet"]["path"]
        assert daemon.http.get(path, headers={"Host": "pod.example:8741"}).status_code == 200
    [script] = re.findall(r'"python", "-c", "(.*)"]', DOCKERFILE)
    health_check = [sys.executable, "-c", script.replace("8741", str(daemon.port))]
    assert subprocess.run(health_check).returncode == 0
    daemon.stop()
    assert subprocess.run(health_check, capture_output=True).returncode == 1


def test_compose_will_not_start_without_a_chosen_password():
    refused = compose_config()
    assert refused.returncode != 0
    assert "Choose a password" in refused.stderr


def test_compose_publishes_on_loopback_only_and_mounts_what_exists(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    sources = {volume.split(":")[0] for one in services.values() for volume in one["volumes"]}
    for source in sources:
        assert not source.startswith(".") or (ROOT / "deploy/compose" / source).exists()


def test_the_parts_of_the_stack_agree_on_addresses(services, monkeypatch):
    settings = settings_in_the_image(monkeypatch, services["ragmon"]["environment"])
    [broker] = settings.kafka.bootstrap_servers
    assert f"//{broker}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert list(services["traffic"]["environment"].values()) == [broker]
    assert f"ragmon:{settings.http.port}" in (ROOT / "deploy/prometheus/prometheus.yml").read_text()
    provisioning = ROOT / "deploy/grafana/provisioning/dashboards/ragmon.yaml"
    folder = yaml.safe_load(provisioning.read_text())["providers"][0]["options"]["path"]
    assert f"../grafana/dashboards:{folder}:ro" in services["grafana"]["volumes"]


@pytest.mark.parametrize("name", ["ragmon.yaml", "cluster.yaml"])
def test_the_kubernetes_manifests_fit_the_schemas(name):
    for manifest in manifests_in(name):
        assert kubernetes_validate.validate(manifest, "1.33", strict=True)


def test_the_stateful_set_is_one_pod_of_this_release_on_its_volume(
    manifests, monkeypatch, tmp_path
):
    spec = manifests["StatefulSet"]["spec"]
    [container] = spec["template"]["spec"]["containers"]
    config = tmp_path / "ragmon.toml"
    config.write_text(manifests["ConfigMap"]["data"][config.name].replace("# ", ""))
    settings = settings_in_the_image(monkeypatch, {}, config)
    mounts = {mount["name"]: Path(mount["mountPath"]) for mount in container["volumeMounts"]}

    assert (spec["replicas"], container["image"]) == (1, f"ragmon:{version('ragmon')}")
    assert container["ports"][0]["containerPort"] == settings.http.port
    assert mounts[spec["volumeClaimTemplates"][0]["metadata"]["name"]] == settings.data_dir.parent
    assert Path(container["env"][0]["value"]) == mounts["settings"] / config.name


def test_the_deployment_is_three_pods_of_this_release_that_keep_nothing(
    manifests, monkeypatch, tmp_path
):
    settings_map, service, pods, budget, deployment = manifests_in("cluster.yaml")
    template, single = deployment["spec"]["template"], manifests["StatefulSet"]["spec"]["template"]
    [container], [alone] = template["spec"]["containers"], single["spec"]["containers"]
    config = tmp_path / "ragmon.toml"
    config.write_text(settings_map["data"][config.name].replace("# ", ""))
    [secret] = [one["name"] for one in container["env"] if "valueFrom" in one]
    settings = settings_in_the_image(monkeypatch, {secret: "postgresql://db/ragmon"}, config)

    assert settings.store.is_shared and deployment["spec"]["replicas"] == 3
    assert "cluster" in re.search(r"/source\[(.*)]", DOCKERFILE)[1].split(",")
    for part in ("image", "ports", "volumeMounts", "securityContext"):
        assert container[part] == alone[part]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert container[probe]["httpGet"] == alone[probe]["httpGet"]
    assert all({"emptyDir", "configMap"} & set(one) for one in template["spec"]["volumes"])
    selectors = [
        *(one["spec"]["selector"] for one in (service, pods)),
        *(one["spec"]["selector"]["matchLabels"] for one in (budget, deployment)),
        *(c["labelSelector"]["matchLabels"] for c in template["spec"]["topologySpreadConstraints"]),
    ]
    assert selectors == [template["metadata"]["labels"]] * 6
    assert "publishNotReadyAddresses" not in service["spec"]


def test_the_systemd_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / "ragmon.service"
    written = (ROOT / "deploy/systemd" / unit.name).read_text()
    unit.write_text(written.replace("/opt/ragmon/bin", str(Path(sys.executable).parent)))
    analyze = program("systemd-analyze")

    verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert verified.returncode == 0
    assert unit.name not in verified.stderr
    # The threshold is in tenths, on a scale up to 10 for a unit with no protection.
    subprocess.run([analyze, "security", "--offline=true", "--threshold=20", unit], check=True)
