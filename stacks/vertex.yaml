# Flows run as Vertex AI custom jobs.
#   zenml integration install gcp
#   kitaru login https://zenml.example.com
#   kitaru stack create --file stacks/vertex.yaml
name: vertex
type: vertex

# Holds journals, results and code.
artifact_store: gs://my-bucket/kitaru
# Docker on your machine builds images and pushes them here.
container_registry: us-central1-docker.pkg.dev/my-project/agents
region: us-central1

# Without this, you use your application default credentials, and jobs their service account.
# credentials: gcp-service-account:~/keys/agents.json

# Seconds that a gate waits for its answer, unless it has a timeout of its own.
# gate_timeout: 604800

# Any other setting of a ZenML component.
extra:
  orchestrator:
    project: my-project
    # Jobs run as this account. It needs the bucket and, for isolated checkpoints, the right to create jobs.
    workload_service_account: agents@my-project.iam.gserviceaccount.com
  # To build with Cloud Build in place of Docker:
  # image_builder:
  #   flavor: gcp
  # container_registry:
  #   flavor: gcp
