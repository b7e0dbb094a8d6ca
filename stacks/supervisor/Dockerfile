# The supervisor's image. From the root of the clone:
#   docker build -f stacks/supervisor/Dockerfile -t REGISTRY/kitaru-supervisor .
# It needs the packages of the stacks that it wakes flows on, and none of the flows' own.
FROM python:3.12-slim
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY kitaru /source/kitaru
COPY kitaru_zenml /source/kitaru_zenml
COPY integrations /source/integrations
RUN pip install --no-cache-dir -c /source/constraints.txt '/source[kubernetes]' && useradd --create-home --uid 1000 kitaru
USER 1000
WORKDIR /home/kitaru
