"""A stack's spec, and the components that it comes to."""

from importlib import import_module
from pathlib import Path

import pytest

from kitaru.errors import KitaruUsageError

SPECS = Path(__file__).parents[2] / "stacks"
CONFIGS = {
    "local": "orchestrators.local.local_orchestrator:LocalOrchestratorConfig",
    "kubernetes": "integrations.kubernetes.flavors:KubernetesOrchestratorConfig",
    "vertex": "integrations.gcp.flavors:VertexOrchestratorConfig",
    "sagemaker": "integrations.aws.flavors:SagemakerOrchestratorConfig",
    "azureml": "integrations.azure.flavors:AzureMLOrchestratorConfig",
}


def read(file, **given):
    from kitaru_zenml.backend.stacks.stack_specs import read

    return read(file, given)


@pytest.mark.parametrize("kind", CONFIGS)
def test_each_ready_spec_fits_its_orchestrator(kind):
    parts = read(SPECS / f"{kind}.yaml").components()
    module, name = CONFIGS[kind].split(":")
    config, settings = getattr(import_module(f"zenml.{module}"), name), parts["orchestrator"].configuration
    assert settings.keys() <= config.model_fields.keys()
    config(**settings)
    assert (parts["orchestrator"].flavor, parts["step_operator"].flavor) == (kind, "kitaru")
    assert ("image_builder" in parts) == (kind != "local")


def test_sagemaker_keeps_no_warm_pool():
    orchestrator = read(SPECS / "sagemaker.yaml").components()["orchestrator"]
    assert orchestrator.configuration["keep_alive_period_in_seconds"] == 0


def test_options_win_over_the_file_setting_by_setting():
    spec = read(SPECS / "vertex.yaml", name="mine", region=None, extra={"orchestrator": {"project": "p"}})
    settings = spec.components()["orchestrator"].configuration
    assert (spec.name, settings["location"], settings["project"]) == ("mine", "us-central1", "p")
    assert "workload_service_account" in settings


def test_with_credentials_the_cluster_is_reached_through_the_connector():
    orchestrator = read(SPECS / "kubernetes.yaml", credentials="connector:c").components()["orchestrator"]
    assert (orchestrator.connected, orchestrator.resource) == (True, "my-context")
    assert "kubernetes_context" not in orchestrator.configuration


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spec_saved_on_windows_reads_the_same(tmp_path, encoding):
    (file := tmp_path / "spec.yaml").write_text((SPECS / "vertex.yaml").read_text(), encoding, newline="\r\n")
    assert read(file) == read(SPECS / "vertex.yaml")


def test_blank_lines_letter_case_and_other_scripts_are_read_as_meant(tmp_path):
    text = "\n\nname: склад_東京 \n\ntype: Local\nlabels:\n\n  équipe: 결제 ✅\n\n"
    (file := tmp_path / "mon spéc.yaml").write_text(text, "utf-8")
    spec = read(file)
    assert (spec.name, spec.type, spec.labels) == ("склад_東京", "local", {"équipe": "결제 ✅"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\ncredential: hunter2", "credential: unknown key"),
        ("name: a\nclustr:", "clustr: unknown key"),
        ("name: a\nname: b", "name is given twice"),
        ("name: a\ncredentials: [hunter2", "line 2"),
        ("name: a\ncredentials: [hunter2]", "credentials: Input should be a valid string"),
        ("name: a\nregion: x", "a local stack takes no region"),
        ("name: a\ntype: vertex\nregion: x", "needs artifact_store, container_registry"),
        (
            "name: a\ntype: vertex\nregion: x\nartifact_store: b\ncontainer_registry: r",
            "must begin with s3://",
        ),
        ("name: a\nextra: {orchestra: {}}", "extra.orchestra"),
        ("name: a\ngate_timeout: 0", "gate_timeout"),
        ("name: a\ngate_timeout: yes", "gate_timeout"),
        ("name: a\ngate_timeout: .inf", "gate_timeout"),
        ("", "must hold keys and values"),
    ],
)
def test_a_bad_spec_is_refused_without_quoting_a_value(tmp_path, text, message):
    (file := tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(KitaruUsageError, match=message) as refusal:
        read(file)
    assert "hunter2" not in str(refusal.value)
