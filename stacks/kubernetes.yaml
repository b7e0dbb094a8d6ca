# Flows run as Kubernetes Jobs.
#   zenml integration install kubernetes s3
#   kitaru login https://zenml.example.com
#   kitaru stack create --file stacks/kubernetes.yaml
name: kubernetes
type: kubernetes

# Holds journals, results and code. gs:// and az:// work too, with the gcp or azure integration.
artifact_store: s3://my-bucket/kitaru
# Docker on your machine builds images and pushes them here. The cluster must be able to pull them.
container_registry: registry.example.com/agents

# A context of your kubeconfig. With `credentials`, the name of an EKS, GKE or AKS cluster instead.
cluster: my-context
# It must exist. Pods run as zenml-service-account, which is created there with the `edit` role.
namespace: default

# Without this, you and the pods each need your own access to the bucket.
# credentials: connector:my-aws-connector

# Seconds that a gate waits for its answer, unless it has a timeout of its own.
# gate_timeout: 604800

# Any other setting of a ZenML component.
extra:
  orchestrator:
    # Remove a Job a day after it has ended. What the flow printed stays in its journal.
    ttl_seconds_after_finished: 86400
    # An account of your own must be allowed to create and watch Jobs.
    # service_account_name: agents
