# The SDK reports each job to a fixed address at AWS, whatever its endpoints are.
SchemaVersion: "1.0"
SageMaker:
  PythonSDK:
    Modules:
      TelemetryOptOut: true
