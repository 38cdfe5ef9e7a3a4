"""What `wrap` writes is accepted by a real server, and its sidecar serves that server's calls."""

import base64
import json
from contextlib import ExitStack

import pytest
import yaml

from harness.peers import start_controller_runtime
from harness.process import Address, free_address, wait_until
from harness.tools import ROOT
from node import (
    IMAGE,
    WEBHOOK,
    admit_pod,
    container_names,
    hooktrim,
    new_namespace,
    output,
    route_service,
    start_container,
    store_pair,
    stored_template,
    witnessed_write,
)


def test_the_sidecar_meets_the_restricted_pod_security_level(api):
    _, deployment, _ = yaml.safe_load_all(output(hooktrim("wrap", "--image", IMAGE, WEBHOOK, "--", "--record=/kept")))
    pod, restricted = deployment["spec"]["template"]["spec"], new_namespace(api)
    sidecar = pod["containers"][-1]
    alone = {"metadata": {}, "spec": {"containers": [sidecar], "volumes": pod["volumes"]}}
    assert admit_pod(api, restricted, alone).expect_ok().warnings == []
    del sidecar["securityContext"]
    assert b"violates PodSecurity" in admit_pod(api, restricted, alone).body


@pytest.mark.parametrize(
    "resources",
    [
        {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}},
        {"requests": {"cpu": "49m"}},
        {"requests": {"memory": "63Mi"}},
        {"limits": {"cpu": "40m"}},
        {"limits": {"memory": "255Mi"}},
    ],
)
def test_wrap_and_the_server_agree_on_what_fits_a_pods_own_resources(api, resources):
    objects = list(yaml.safe_load_all(WEBHOOK.read_text()))
    objects[1]["spec"]["template"]["spec"]["resources"] = resources
    done = hooktrim("wrap", "--image", IMAGE, stdin=yaml.safe_dump_all(objects))

    _, forced, _ = yaml.safe_load_all(output(hooktrim("wrap", "--image", IMAGE, WEBHOOK)))
    forced["spec"]["template"]["spec"]["resources"] = resources
    assert done.returncode == (0 if admit_pod(api, "default", forced["spec"]["template"]).ok else 2), done.stderr


@pytest.mark.parametrize("mode", ["--server-side=false", "--server-side=true"])
@pytest.mark.parametrize("flags", [[], ["--take-name"]])
def test_applying_the_original_file_undoes_applying_the_wrapped_one(cluster, api, mode, flags):
    namespace = new_namespace(api)
    original = WEBHOOK.read_text().replace("platform", namespace)
    wrapped = output(hooktrim("wrap", "--image", IMAGE, *flags, stdin=original))

    def apply(text):
        deployment = text.split("---\n")[1]
        output(cluster.run("kubectl", "apply", mode, "--filename=-", stdin=deployment))
        return stored_template(api, namespace, "labeler")

    before = apply(original)
    webhook, sidecar = apply(wrapped)["spec"]["containers"]
    assert [port["name"] for port in webhook["ports"] + sidecar["ports"]] == [
        "hooktrim-origin",
        "https",
        "hooktrim-admin",
    ]
    assert apply(original) == before


def test_a_webhook_that_blocks_its_own_repair_can_be_switched_off(cluster, api):
    """The way out that docs/deploy.md gives."""
    namespace = new_namespace(api)
    text = WEBHOOK.read_text().replace("platform", namespace)
    _, deployment, configuration = yaml.safe_load_all(output(hooktrim("wrap", "--image", IMAGE, stdin=text)))
    api.create(f"/apis/apps/v1/namespaces/{namespace}/deployments", deployment)
    everything = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    configuration["webhooks"][0] |= {"rules": [everything], "namespaceSelector": selector}

    def kubectl(*arguments, stdin=None):
        return cluster.run("kubectl", f"--namespace={namespace}", *arguments, stdin=stdin)

    def repair(*flags):
        unwrapped = output(hooktrim("unwrap", stdin=output(kubectl("get", "deployment/labeler", "--output=yaml"))))
        return kubectl("replace", "--filename=-", *flags, stdin=unwrapped)

    output(kubectl("create", "--filename=-", stdin=json.dumps(configuration)))
    try:
        wait_until(lambda: "failed calling webhook" in repair("--dry-run=server").stderr, "the repair to be blocked")
        patch = '[{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Ignore"}]'
        output(kubectl("patch", "mutatingwebhookconfiguration/labeler", "--type=json", f"--patch={patch}"))
        wait_until(lambda: repair().returncode == 0, "the repair to pass")
        assert container_names(stored_template(api, namespace, "labeler")) == ["labeler"]
    finally:
        output(kubectl("delete", "mutatingwebhookconfiguration/labeler"))


@pytest.mark.parametrize(("by_name", "flags"), [(False, []), (True, ["--take-name"]), (False, ["--take-name"])])
def test_an_installed_webhook_is_wrapped_and_unwrapped_in_place(cluster, api, tmp_path, by_name, flags):
    namespace, port, service_port = new_namespace(api), free_address().port, free_address().port
    pair = store_pair(cluster, namespace, "labeler-tls", "labeler", tmp_path / "pair")
    text = WEBHOOK.read_text().replace("platform", namespace).replace("9443", str(port))
    service, deployment, configuration = yaml.safe_load_all(text)
    service["spec"]["ports"] = [{"port": service_port, "targetPort": "https" if by_name else port}]
    [hook] = configuration["webhooks"]
    hook["clientConfig"]["service"] |= {"port": service_port, "path": "/witness"}
    hook["clientConfig"]["caBundle"] = base64.b64encode(cluster.authority.ca.read_bytes()).decode()
    hook |= {"objectSelector": {"matchLabels": {"for": namespace}}, "timeoutSeconds": 30}

    def kubectl(*arguments, stdin=None):
        return output(cluster.run("kubectl", f"--namespace={namespace}", *arguments, stdin=stdin))

    def filter_live(*command):
        live = kubectl("get", "deployment,service,mutatingwebhookconfiguration", "labeler", "--output=yaml")
        kubectl("replace", "--validate=strict", "--filename=-", stdin=output(hooktrim(*command, stdin=live)))
        return stored_template(api, namespace, "labeler")

    def write_through_a_pod_of(template, warning):
        own_port = int(template["spec"]["containers"][0]["args"][0].removeprefix("--port="))
        with ExitStack() as pod:
            pod.enter_context(start_controller_runtime(pair, Address("127.0.0.1", own_port)))
            if "hooktrim" in container_names(template):
                pod.enter_context(start_container(api, namespace, template))
            pod.enter_context(route_service(api, namespace, "labeler", template))
            # A new sidecar relays until it has seen which certificate the webhook presents.
            wait_until(lambda: witnessed_write(api, {"for": namespace}) == [warning], warning)

    with ExitStack() as installed:
        kubectl("apply", "--filename=-", stdin="\n".join(map(json.dumps, [service, deployment, configuration])))
        installed.callback(kubectl, "delete", "mutatingwebhookconfiguration/labeler")
        original = stored_template(api, namespace, "labeler")

        rules = tmp_path / "rules.yaml"
        rules.write_text("version: 1\nrules:\n  - drop: [/data]\n")
        ports = [f"--spare-port={free_address().port}", f"--admin-port={free_address().port}"]
        wrap = ["wrap", "--image", IMAGE, *ports, *flags, *(["--", "--config", rules] if by_name else [])]
        wrapped = filter_live(*wrap)
        assert container_names(wrapped) == ["labeler", "hooktrim"]
        assert filter_live(*wrap) == wrapped, "a second wrap would roll the pods"

        # In a rollout, the one Service has to reach old pods and new ones.
        write_through_a_pod_of(original, "saw managedFields: true")
        write_through_a_pod_of(wrapped, "saw managedFields: false")
        assert filter_live("unwrap") == original
        restored = api.get(f"/api/v1/namespaces/{namespace}/services/labeler")["spec"]["ports"]
        assert restored[0]["targetPort"] == service["spec"]["ports"][0]["targetPort"]
        if flags and not by_name:
            # The Service has its number back at once, while wrapped pods still run.
            write_through_a_pod_of(wrapped, "saw managedFields: true")


def test_what_a_wrapped_sidecar_records_is_fetched_by_its_own_binary(cluster, api, tmp_path, running):
    namespace, webhook, ports = new_namespace(api), free_address(), [free_address().port for _ in range(2)]
    pair = store_pair(cluster, namespace, "labeler-tls", "labeler", tmp_path / "pair")
    flags = ["--take-name", f"--spare-port={ports[0]}", f"--admin-port={ports[1]}", "--", "--record=kept"]
    text = output(
        hooktrim("wrap", "--image", IMAGE, *flags, stdin=WEBHOOK.read_text().replace("9443", str(webhook.port)))
    )
    _, deployment, _ = yaml.safe_load_all(text)
    running(start_controller_runtime(pair, webhook))
    proxy = running(start_container(api, namespace, deployment["spec"]["template"]))

    def bench(reviews):
        return hooktrim("bench", f"--url=https://{proxy.address}/label", f"--ca={pair / 'ca.crt'}", "-n3", reviews)

    def fetched():
        output(bench(ROOT / "tests/data/corpus/pod-create.json"))
        return hooktrim("recordings", f"/proc/{proxy.process.pid}/cwd/kept").stdout

    reviews = tmp_path / "reviews.json"
    reviews.write_text(wait_until(fetched, "a recording"))
    assert {json.loads(line)["request"]["kind"]["kind"] for line in reviews.read_text().splitlines()} == {"Pod"}
    output(bench(reviews))
