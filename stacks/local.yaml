# Flows run in the process that starts them. No server is needed.
#   kitaru stack create --file stacks/local.yaml
name: laptop
type: local

# Seconds that a gate waits for its answer, unless it has a timeout of its own. Without this: for ever.
gate_timeout: 604800

# Where journals and results go: a folder or a bucket. Without this: in ZenML's own folder.
# artifact_store: ~/kitaru
