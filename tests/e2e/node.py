"""Stands in for a node: runs a pod template's hooktrim container as stored, and routes a Service to the pod."""

import base64
import copy
import json
import re
import secrets
import subprocess
import tempfile
from contextlib import closing, contextmanager
from http.client import HTTPSConnection
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from harness.balancer import start_balancer
from harness.peers import LABEL
from harness.process import PATIENCE, Address, free_address, spawn, wait_until
from harness.proxy import Proxy, hidden_share
from harness.tools import ROOT, hooktrim_binary

IMAGE = "registry.example.com/hooktrim:0.3.0"
CHART = ROOT / "charts/hooktrim"
WEBHOOK = ROOT / "tests/wrap/webhook.yaml"


def hooktrim(*arguments, stdin=""):
    command = [hooktrim_binary(), *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)


def output(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def new_namespace(api, level="restricted"):
    """One that enforces a Pod Security level."""
    name = f"test-{secrets.token_hex(4)}"
    labels = {"pod-security.kubernetes.io/enforce": level}
    api.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
    return name


def store_pair(cluster, namespace, name, service, directory):
    """Issues a certificate for a Service into `directory`, and stores it as a Secret."""
    cluster.authority.issue(directory, f"{service}.{namespace}.svc")
    data = {file.name: file.read_text() for file in directory.iterdir()}
    cluster.api.create(f"/api/v1/namespaces/{namespace}/secrets", {"metadata": {"name": name}, "stringData": data})
    return directory


def stored_template(api, namespace, name):
    return api.get(f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}")["spec"]["template"]


def container_names(template):
    return [container["name"] for container in template["spec"]["containers"]]


def admit_pod(api, namespace, template):
    pod = template | {"metadata": template["metadata"] | {"name": "pod"}}
    return api.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All&fieldValidation=Strict", pod)


def witnessed_write(api, labels):
    """Writes a ConfigMap until the webhook's /witness labels it, and returns what that says it saw."""
    body = {"metadata": {"name": "witnessed", "labels": labels}, "data": {"k": "v"}}
    last = []

    def mutated():
        last[:] = [api.request("POST", "/api/v1/namespaces/default/configmaps?dryRun=All", body)]
        return last[0].ok and LABEL in last[0].json["metadata"]["labels"]

    try:
        wait_until(mutated, "a write to be mutated", timeout=30)
    except TimeoutError as error:
        error.add_note(last[0].body.decode())
        raise
    assert last[0].json["metadata"]["managedFields"]
    return last[0].warnings


@contextmanager
def start_container(api, namespace, template, binary=None, pod_ip="127.0.0.1"):
    """Lays the container's mounts out in a directory, runs its arguments there, and waits for its probes."""
    [container] = [each for each in template["spec"]["containers"] if each["name"] == "hooktrim"]
    volumes = {volume["name"]: volume for volume in template["spec"]["volumes"]}
    with tempfile.TemporaryDirectory() as root:
        for mount in container["volumeMounts"]:
            directory = Path(root + mount["mountPath"])
            directory.mkdir(parents=True)
            for name, content in _files(api, namespace, template, volumes[mount["name"]]).items():
                (directory / name).write_bytes(content)
        command = ["env", f"--chdir={root}{container['workingDir']}", binary or hooktrim_binary()]
        fields = {"status.podIP": pod_ip}
        environment = {
            each["name"]: each["value"] if "value" in each else fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
            for each in container.get("env", [])
        }
        arguments = [_expand(argument, environment) for argument in container.get("args", [])]
        with spawn([*command, *arguments], environment) as process:
            for probe in ("livenessProbe", "readinessProbe"):
                get = container[probe]["httpGet"]
                url = f"http://{_endpoint([container], get['port'])}{get['path']}"
                process.wait_until(lambda url=url: build_opener(ProxyHandler({})).open(url).status == 200, probe)
            yield Proxy(process, *(_endpoint([container], port["name"]) for port in container["ports"]))


@contextmanager
def start_sidecar(api, namespace, template, sidecar, webhook):
    """Runs one sidecar before the webhook at an address. Only the ports change, since tests share this machine's."""
    sidecar = copy.deepcopy(sidecar) | {"name": "hooktrim"}
    ports = {upstream_port(sidecar): webhook.port}
    for entry in sidecar["ports"]:
        entry["containerPort"] = ports.setdefault(entry["containerPort"], free_address().port)
        entry.pop("hostPort", None)
    for index, argument in enumerate(sidecar["args"]):
        if found := re.fullmatch(r"(--(?:listen|admin-listen|upstream)=.*):(\d+)", argument):
            sidecar["args"][index] = f"{found[1].replace('0.0.0.0', '127.0.0.1')}:{ports[int(found[2])]}"
    volumes = [volume for volume in template["spec"]["volumes"] if volume["name"].startswith("hooktrim-")]
    metadata = {"annotations": template["metadata"].get("annotations") or {}}
    alone = {"metadata": metadata, "spec": {"containers": [sidecar], "volumes": volumes}}
    assert admit_pod(api, namespace, alone).expect_ok().warnings == []
    with start_container(api, namespace, alone) as proxy:
        yield proxy


def upstream_port(sidecar):
    [port] = [int(each.rsplit(":", 1)[1]) for each in sidecar["args"] if each.startswith("--upstream=")]
    return port


def label_pod(cluster, proxy):
    """Sends the review of a pod to the webhook's /label, on a connection of its own."""
    review = (ROOT / "tests/data/corpus/pod-create.json").read_bytes()
    context = cluster.authority.client_context()
    with closing(HTTPSConnection(*proxy.address, context=context, timeout=PATIENCE)) as connection:
        connection.request("POST", "/label", review, {"Content-Type": "application/json"})
        assert json.load(connection.getresponse())["response"]["patch"]


def await_trimming(cluster, proxy):
    def trims():
        label_pod(cluster, proxy)
        return proxy.metric("hooktrim_review_bytes_count") > 0 and hidden_share(proxy) > 0.3

    proxy.process.wait_until(trims, "reviews to be trimmed")


def route_service(api, namespace, name, template):
    """Sends the Service's connections where its targetPort points in a pod of this template."""
    spec = api.get(f"/api/v1/namespaces/{namespace}/services/{name}")["spec"]
    assert spec["selector"].items() <= template["metadata"]["labels"].items()
    [port] = spec["ports"]
    endpoint = _endpoint(template["spec"]["containers"], port["targetPort"])
    return start_balancer(Address(spec["clusterIP"], port["port"]), [endpoint])


def _expand(argument, environment):
    """As the kubelet does, which leaves an unknown $(NAME) as it is."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: environment.get(found[1], found[0]) if found[1] else "$", argument)


def _endpoint(containers, port):
    if isinstance(port, str):
        [port] = [entry["containerPort"] for each in containers for entry in each["ports"] if entry["name"] == port]
    return Address("127.0.0.1", port)


def _files(api, namespace, template, volume):
    if "emptyDir" in volume:
        return {}
    if source := volume.get("downwardAPI"):
        [item] = source["items"]
        key = re.fullmatch(r"metadata\.annotations\['(.*)'\]", item["fieldRef"]["fieldPath"])[1]
        return {item["path"]: template["metadata"]["annotations"][key].encode()}
    if source := volume.get("secret"):
        data = api.get(f"/api/v1/namespaces/{namespace}/secrets/{source['secretName']}")["data"]
        files = {key: base64.b64decode(value) for key, value in data.items()}
    else:
        source = volume["configMap"]
        data = api.get(f"/api/v1/namespaces/{namespace}/configmaps/{source['name']}")["data"]
        files = {key: value.encode() for key, value in data.items()}
    if "items" not in source:
        return files
    items = [item for item in source["items"] if item["key"] in files or not source.get("optional")]
    return {item["path"]: files[item["key"]] for item in items}
