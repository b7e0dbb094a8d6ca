"""An image builder that builds nothing, since jobs run on the interpreter of the tests."""

from zenml.image_builders import BaseImageBuilder, BaseImageBuilderFlavor


class Builder(BaseImageBuilder):
    is_building_locally = False

    def build(self, image_name, build_context, docker_build_options=None, container_registry=None):
        return image_name


class Flavor(BaseImageBuilderFlavor):
    name = "nothing"
    implementation_class = Builder
