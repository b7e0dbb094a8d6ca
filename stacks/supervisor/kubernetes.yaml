# The dashboard, the API and the supervisor. Set the image and the public address below, then, in the
# namespace where flows run:
#   kubectl create secret generic kitaru-supervisor --from-env-file=supervisor.env
#   kubectl apply -f stacks/supervisor/kubernetes.yaml
# supervisor.env holds:
#   KITARU_SERVER_URL        your ZenML server
#   KITARU_AUTH_TOKEN        the key of a ZenML service account
#   KITARU_DASHBOARD_TOKEN   32 random characters or more
# and, if you want them, the KITARU_NOTIFY_ variables and credentials for the artifact store.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kitaru-supervisor
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kitaru-supervisor
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create]
  # For the Secret that carries a Job's ZenML token.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kitaru-supervisor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kitaru-supervisor
subjects:
  - kind: ServiceAccount
    name: kitaru-supervisor
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kitaru-supervisor
spec:
  # It keeps no state, so more than one is safe.
  replicas: 1
  selector:
    matchLabels:
      app: kitaru-supervisor
  template:
    metadata:
      labels:
        app: kitaru-supervisor
    spec:
      serviceAccountName: kitaru-supervisor
      # Or Kubernetes would add KITARU_SUPERVISOR_ variables of its own.
      enableServiceLinks: false
      containers:
        - name: main
          image: registry.example.com/kitaru-supervisor
          command: [kitaru, serve, --host, 0.0.0.0, --port, "8383", --max-running, "20"]
          env:
            # Where people reach it: your ingress, which should add TLS.
            - name: KITARU_PUBLIC_URL
              value: https://kitaru.example.com
          envFrom:
            - secretRef:
                name: kitaru-supervisor
          ports:
            - containerPort: 8383
          # Every route needs the token, so the probe only connects.
          readinessProbe:
            tcpSocket:
              port: 8383
          resources:
            requests:
              cpu: 100m
              memory: 512Mi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
---
apiVersion: v1
kind: Service
metadata:
  name: kitaru-supervisor
spec:
  selector:
    app: kitaru-supervisor
  ports:
    - port: 8383
