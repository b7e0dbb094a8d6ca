# Flows run as SageMaker training jobs, with no warm pool, so that a paused flow costs nothing.
#   zenml integration install aws s3
#   kitaru login https://zenml.example.com
#   kitaru stack create --file stacks/sagemaker.yaml
name: sagemaker
type: sagemaker

# Holds journals, results and code.
artifact_store: s3://my-bucket/kitaru
# Docker on your machine builds images and pushes them to the repository `zenml` here, which must exist.
container_registry: 123456789012.dkr.ecr.us-east-1.amazonaws.com
region: us-east-1
# Jobs run as this role. It needs the bucket and, for isolated checkpoints, the right to create jobs.
execution_role: arn:aws:iam::123456789012:role/agents

# Without this, you use your own AWS credentials, and jobs their role.
# credentials: connector:my-aws-connector

# Seconds that a gate waits for its answer, unless it has a timeout of its own.
# gate_timeout: 604800

# Any other setting of a ZenML component.
extra:
  orchestrator:
    instance_type: ml.m5.large
    # How long a flow may run between two pauses.
    max_runtime_in_seconds: 86400
