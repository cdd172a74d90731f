"""A real control plane on loopback: etcd, the API server, the controllers and the scheduler."""

import ctypes
import json
import os
import secrets
import shlex
import shutil
import ssl
import subprocess
import urllib.error
import urllib.request
from dataclasses import dataclass

from harness import TIMEOUT, wait_until
from observing import ROOT

PROGRAMS = f"{ROOT}/.deps/kubernetes/bin:{os.environ['PATH']}"
SERVER = "https://127.0.0.1:6443"
ETCD = "http://127.0.0.1:2379"
# No node controller, which would evict the pods of a node that has no kubelet.
CONTROLLERS = "daemonset,serviceaccount,resourcequota,persistentvolume-binder,pv-protection,pvc-protection"
PATIENCE = 4 * TIMEOUT


def program(name):
    path = shutil.which(name, path=PROGRAMS)
    assert path, f"{name} is missing; scripts/kubernetes.sh fetches it"
    return path


def leave_the_network():
    """From here on, this process and its children have only a loopback of their own, with every port free."""
    clone_newnet = 0x40000000
    assert ctypes.CDLL(None).unshare(clone_newnet) == 0, "these tests need root"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True, timeout=TIMEOUT)


@dataclass
class Answer:
    status: int
    body: dict
    warnings: list


class ControlPlane:
    def __init__(self, folder):
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self.token = secrets.token_hex()
        self.servers = []
        # `kubectl` and `helm` on this PATH can speak only to this cluster.
        self.env = {"PATH": f"{folder / 'bin'}:/usr/bin:/bin", "HOME": str(folder)}
        (folder / "bin").mkdir()
        for name in ("kubectl", "helm"):
            command = shlex.join([program(name), f"--kubeconfig={self.kubeconfig}"])
            (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (folder / "bin" / name).chmod(0o755)

    def start(self):
        certificate = self._write_credentials()
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificate))
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        self.serve("etcd", f"--listen-client-urls={ETCD}", f"--advertise-client-urls={ETCD}")
        self.serve(
            "kube-apiserver",
            *(f"--etcd-servers={ETCD}", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
            *("--tls-cert-file=certificate", "--tls-private-key-file=key", "--token-auth-file=tokens"),
            *("--service-account-key-file=key", "--service-account-signing-key-file=key"),
            *(f"--service-account-issuer={SERVER}", "--service-cluster-ip-range=10.0.0.0/24"),
            *("--endpoint-reconciler-type=none", "--authorization-mode=RBAC"),
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        )
        wait_until(self._is_ready, PATIENCE)
        client = (f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0")
        self.serve("kube-scheduler", *client)
        self.serve(
            "kube-controller-manager",
            *(*client, f"--controllers={CONTROLLERS}", "--flex-volume-plugin-dir=plugins"),
            *("--pvclaimbinder-sync-period=1s", "--kube-api-qps=200", "--kube-api-burst=200"),
        )

    def _write_credentials(self):
        self.run(
            "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=test "
            "-addext subjectAltName=IP:127.0.0.1",
            cwd=self.folder,
        )
        certificate = self.folder / "certificate"
        (self.folder / "tokens").write_text(f"{self.token},admin,admin,system:masters\n")
        cluster = {"server": SERVER, "certificate-authority": str(certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps({"apiVersion": "v1", "kind": "Config"} | config))
        self.kubeconfig.chmod(0o600)
        return certificate

    def serve(self, name, *flags):
        """It ends with the tests, however they end."""
        with (self.folder / f"{name}.log").open("w") as log:
            command = ["setpriv", "--pdeathsig=KILL", program(name), *flags]
            server = subprocess.Popen(command, cwd=self.folder, env=self.env, stdout=log, stderr=log)
        self.servers.append(server)
        return server

    def _is_ready(self):
        assert all(server.poll() is None for server in self.servers), f"see the logs in {self.folder}"
        try:
            return self.request("GET", "/api/v1/namespaces/default").status == 200
        except urllib.error.URLError:
            return False

    def close(self):
        for server in self.servers:
            server.kill()
            server.wait(TIMEOUT)

    def run(self, script, *, check=True, input="", cwd=ROOT):
        """Runs shell commands, as an administrator would type them."""
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(
            command, env=self.env, cwd=cwd, input=input, capture_output=True, text=True, timeout=PATIENCE
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def request(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        try:
            response = self._opener.open(
                urllib.request.Request(SERVER + path, data, headers, method=method), timeout=TIMEOUT
            )
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Answer(response.status, json.load(response), response.headers.get_all("Warning", []))

    def must(self, method, path, body=None):
        answer = self.request(method, path, body)
        assert answer.status < 300, answer.body["message"]
        return answer.body

    def get(self, path):
        return self.must("GET", path)
