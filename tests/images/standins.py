"""A stack that keeps what ZenML would hand to Docker, and starts no job. Tests copy this into a project."""

import json
import logging
import os
import tarfile
import tempfile
from pathlib import Path

from zenml.enums import StackComponentType as Kind
from zenml.image_builders import BaseImageBuilder, BaseImageBuilderFlavor
from zenml.orchestrators import BaseOrchestratorFlavor, ContainerizedOrchestrator

from kitaru_zenml.backend.connection import client


class Builder(BaseImageBuilder):
    is_building_locally = False

    def build(self, image_name, build_context, docker_build_options=None, container_registry=None):
        if output := os.environ.get("FAIL_WITH"):
            logging.getLogger("zenml.container_engines.docker_engine").debug(output)
            raise RuntimeError("exit code 1")
        kept = Path(os.environ["KEPT"])
        folder = kept / f"build{len(list(kept.glob('build?')))}"
        with tempfile.NamedTemporaryFile() as file:
            build_context.write_archive(file)
            with tarfile.open(fileobj=file) as archive:
                archive.extractall(folder, filter="tar")
        options = docker_build_options.to_docker_python_sdk_options() if docker_build_options else {}
        folder.with_suffix(".json").write_text(json.dumps(options | {"name": image_name}))
        return image_name


class Orchestrator(ContainerizedOrchestrator):
    def get_orchestrator_run_id(self):
        return "none"

    def submit_pipeline(self, *args, **kwargs):
        raise NotImplementedError

    def submit_dynamic_pipeline(self, snapshot, stack, environment, placeholder_run=None):
        job = {"image": self.get_image(snapshot), "code": snapshot.code_path}
        Path(os.environ["KEPT"], "job.json").write_text(json.dumps(job))
        Path(os.environ["KEPT"], "snapshot.json").write_text(snapshot.model_dump_json())


class BuilderFlavor(BaseImageBuilderFlavor):
    name = "keeping"
    implementation_class = Builder


class OrchestratorFlavor(BaseOrchestratorFlavor):
    name = "idle"
    implementation_class = Orchestrator


def stack():
    """Each project has a stack of its own, so that it reuses no other test's image."""
    zen, name = client(), f"of-{Path(os.environ['KEPT']).parent.name}"
    if not zen.list_flavors(name="idle").items:
        zen.create_flavor("standins.OrchestratorFlavor", Kind.ORCHESTRATOR)
        zen.create_flavor("standins.BuilderFlavor", Kind.IMAGE_BUILDER)
        zen.create_stack_component("idle", "idle", Kind.ORCHESTRATOR, {})
        zen.create_stack_component("keeping", "keeping", Kind.IMAGE_BUILDER, {})
        zen.create_stack_component("unused", "default", Kind.CONTAINER_REGISTRY, {"uri": "127.0.0.1:1"})
    if not zen.list_stacks(name=name).items:
        parts = {Kind.ORCHESTRATOR: "idle", Kind.IMAGE_BUILDER: "keeping", Kind.CONTAINER_REGISTRY: "unused"}
        zen.create_stack(name, parts | {Kind.ARTIFACT_STORE: "default"})
    return name
