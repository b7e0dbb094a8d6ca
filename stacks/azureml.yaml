# Flows run as Azure Machine Learning command jobs, on serverless compute.
#   zenml integration install azure
#   kitaru login https://zenml.example.com
#   kitaru stack create --file stacks/azureml.yaml
name: azureml
type: azureml

# Holds journals, results and code.
artifact_store: az://my-container/kitaru
# Docker on your machine builds images and pushes them here.
container_registry: myregistry.azurecr.io
subscription_id: 00000000-0000-0000-0000-000000000000
resource_group: my-group
workspace: my-workspace

# A ZenML service connector, through which you and the jobs reach the container, registry and workspace.
# To have one made, leave this out and add --credentials azure-service-principal:TENANT_ID:CLIENT_ID:SECRET
credentials: connector:my-azure-connector

# Seconds that a gate waits for its answer, unless it has a timeout of its own.
# gate_timeout: 604800

# Any other setting of a ZenML component. A cluster keeps no node at a pause if min_instances is 0.
# extra:
#   orchestrator:
#     mode: compute-cluster
#     compute_name: agents
#     min_instances: 0
