"""A real Kubernetes control plane: etcd, the API server and the controller manager."""

import json
import secrets
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from .daemons import HOST, answers, daemon, free_port

CONTEXT = "loopback"
ACCOUNT = "flows"
CONTROLLERS = ("job", "serviceaccount", "clusterrole-aggregation")


class Cluster:
    def __init__(self, folder):
        self.port = free_port()
        self.url = f"https://{HOST}:{self.port}"
        self.token = secrets.token_hex(16)
        self.certificate, self.key = _self_signed(folder)
        self.kubeconfig = self.write_kubeconfig(folder / "admin.kubeconfig", self.token)
        self.session = requests.Session()
        self.session.trust_env = False  # or REQUESTS_CA_BUNDLE would replace our certificate
        self.session.verify = str(self.certificate)
        self.session.headers["Authorization"] = f"Bearer {self.token}"

    def api(self, method, path, body=None):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Content-Type": f"application/{kind}"}
        response = self.session.request(method, f"{self.url}/{path}", json=body, headers=headers, timeout=60)
        response.raise_for_status()
        return response.json()

    def write_kubeconfig(self, file, token):
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "current-context": CONTEXT,
            "clusters": [{"name": CONTEXT, "cluster": cluster}],
            "users": [{"name": CONTEXT, "user": {"token": token}}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
        }
        file.write_text(json.dumps(config))
        return file


class Namespace:
    """A new namespace, with a service account that may start Jobs in it."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.name = f"test-{secrets.token_hex(4)}"
        cluster.api("POST", "api/v1/namespaces", {"metadata": {"name": self.name}})
        self.api("POST", "serviceaccounts", {"metadata": {"name": ACCOUNT}})
        binding = {
            "metadata": {"name": ACCOUNT},
            "roleRef": {"kind": "ClusterRole", "name": "edit"},
            "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": self.name}],
        }
        self.api("POST", "rolebindings", binding, "apis/rbac.authorization.k8s.io/v1")
        self.orchestrator = {
            "kubernetes_context": CONTEXT,
            "kubernetes_namespace": self.name,
            "service_account_name": ACCOUNT,
        }

    def api(self, method, path, body=None, group="api/v1"):
        return self.cluster.api(method, f"{group}/namespaces/{self.name}/{path}", body)

    @property
    def jobs(self):
        return _oldest_first(self.api("GET", "jobs", group="apis/batch/v1"))

    @property
    def pods(self):
        return _oldest_first(self.api("GET", "pods"))

    @property
    def phases(self):
        return [pod["status"]["phase"] for pod in self.pods]

    @property
    def is_idle(self):
        """Whether every Job is over, so that no pod runs and none will."""
        ends = ({item["type"] for item in job["status"].get("conditions", ())} for job in self.jobs)
        return all(end & {"Complete", "Failed"} for end in ends)


@contextmanager
def control_plane(folder, programs):
    cluster = Cluster(folder)
    clients, peers = (f"http://{HOST}:{free_port()}" for _ in range(2))
    (folder / "tokens.csv").write_text(f"{cluster.token},admin,admin,system:masters\n")
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
    }
    api_server = {
        "etcd-servers": clients,
        "bind-address": HOST,
        "advertise-address": HOST,
        "endpoint-reconciler-type": "none",
        "secure-port": cluster.port,
        "tls-cert-file": cluster.certificate,
        "tls-private-key-file": cluster.key,
        "token-auth-file": folder / "tokens.csv",
        "authorization-mode": "RBAC",
        "service-account-key-file": cluster.key,
        "service-account-signing-key-file": cluster.key,
        "service-account-issuer": cluster.url,
        "service-cluster-ip-range": "10.96.0.0/24",
    }
    manager = {
        "kubeconfig": cluster.kubeconfig,
        "bind-address": HOST,
        "secure-port": 0,
        "leader-elect": "false",
        "flex-volume-plugin-dir": folder / "volumes",
        "controllers": ",".join(f"{name}-controller" for name in CONTROLLERS),
    }
    edit_role = "apis/rbac.authorization.k8s.io/v1/clusterroles/edit"
    with ExitStack() as running:
        for name, flags, ready in (
            ("etcd", etcd, lambda: answers(f"{clients}/health")),
            ("kube-apiserver", api_server, lambda: answers(f"{cluster.url}/readyz", cluster.session)),
            # The role has no rules until a controller has gathered them.
            ("kube-controller-manager", manager, lambda: cluster.api("GET", edit_role).get("rules")),
        ):
            argv = [programs[name], *(f"--{flag}={value}" for flag, value in flags.items())]
            running.enter_context(daemon(argv, folder / f"{name}.log", ready))
        yield cluster


def _oldest_first(listing):
    return sorted(listing["items"], key=lambda item: item["metadata"]["creationTimestamp"])


def _self_signed(folder):
    key = rsa.generate_private_key(65537, 2048)
    name = x509.Name.from_rfc4514_string(f"CN={CONTEXT}")
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, files = serialization.Encoding.PEM, (folder / "tls.crt", folder / "tls.key")
    files[0].write_bytes(certificate.public_bytes(pem))
    files[1].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    )
    return files
