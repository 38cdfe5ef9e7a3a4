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
    await_trimming,
    container_names,
    hooktrim,
    new_namespace,
    output,
    route_service,
    start_container,
    start_sidecar,
    store_pair,
    stored_template,
    witnessed_write,
)


@pytest.fixture(scope="module")
def with_secret(api, certs):
    """A namespace whose Secret labeler-tls has the pair that `labeler` serves."""
    namespace = new_namespace(api)
    data = {name: (certs / name).read_text() for name in ("tls.crt", "tls.key")}
    api.create(f"/api/v1/namespaces/{namespace}/secrets", {"metadata": {"name": "labeler-tls"}, "stringData": data})
    return namespace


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


@pytest.mark.parametrize(
    ("rule", "remedy"),
    [
        ({"type": "Container", "max": {"memory": "200Mi"}}, "limits.memory=200Mi"),
        ({"type": "Container", "maxLimitRequestRatio": {"memory": "2"}}, "requests.memory=128Mi"),
        ({"type": "Container", "min": {"cpu": "100m"}}, "requests.cpu=100m"),
        ({"type": "Container", "max": {"cpu": "1"}, "maxLimitRequestRatio": {"cpu": "10"}}, "limits.cpu=500m"),
        ({"type": "Pod", "max": {"memory": "400Mi"}}, "limits.memory=250Mi"),
    ],
)
def test_wrap_refuses_what_a_limit_range_forbids_and_its_flag_gets_the_pod_accepted(api, rule, remedy):
    namespace = new_namespace(api, "baseline")
    limits = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": {"limits": [rule]}}
    api.create(f"/api/v1/namespaces/{namespace}/limitranges", limits)
    objects = list(yaml.safe_load_all(WEBHOOK.read_text()))
    resources = {"requests": {"cpu": "100m", "memory": "100Mi"}, "limits": {"memory": "150Mi"}}
    objects[1]["spec"]["template"]["spec"]["containers"][0]["resources"] = resources
    admit_pod(api, namespace, objects[1]["spec"]["template"]).expect_ok()

    def wrap(objects, *flags):
        return hooktrim("wrap", "--image", IMAGE, *flags, stdin=yaml.safe_dump_all(objects))

    def admit(done):
        return admit_pod(api, namespace, list(yaml.safe_load_all(output(done)))[1]["spec"]["template"])

    assert b"forbidden" in admit(wrap(objects)).body
    refused = wrap([*objects, limits])
    assert (refused.returncode, "pass --resources" in refused.stderr) == (2, True)
    admit(wrap([*objects, limits], f"--resources={remedy}")).expect_ok()


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("tests/release/v*/wrapped-*.yaml")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def test_a_sidecar_that_an_earlier_release_wrote_still_trims(cluster, api, labeler, with_secret, file):
    template = list(yaml.safe_load_all(file.read_text()))[1]["spec"]["template"]
    with start_sidecar(api, with_secret, template, template["spec"]["containers"][-1], labeler) as proxy:
        await_trimming(cluster, proxy)


@pytest.mark.parametrize(("by_name", "flags"), [(False, []), (True, ["--take-name"]), (False, ["--take-name"])])
def test_one_service_reaches_old_and_new_pods_while_a_webhook_is_wrapped_and_unwrapped(
    cluster, api, tmp_path, by_name, flags
):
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

    manifests = "\n".join(map(json.dumps, [service, deployment, configuration]))

    def apply(text):
        kubectl("apply", "--validate=strict", "--filename=-", stdin=text)
        return stored_template(api, namespace, "labeler")

    def write_through_a_pod_of(template, warning):
        own_port = int(template["spec"]["containers"][0]["args"][0].removeprefix("--port="))
        is_wrapped = "hooktrim" in container_names(template)
        # Behind the sidecar it listens on the pod's address alone.
        pod_ip = "127.0.0.2" if is_wrapped and "false" in warning else "127.0.0.1"
        with ExitStack() as pod:
            pod.enter_context(start_controller_runtime(pair, Address(pod_ip, own_port)))
            if is_wrapped:
                pod.enter_context(start_container(api, namespace, template, pod_ip=pod_ip))
            pod.enter_context(route_service(api, namespace, "labeler", template))
            # A new sidecar relays until it has seen which certificate the webhook presents.
            wait_until(lambda: witnessed_write(api, {"for": namespace}) == [warning], warning)

    with ExitStack() as installed:
        original = apply(manifests)
        installed.callback(kubectl, "delete", "mutatingwebhookconfiguration/labeler")

        rules = tmp_path / "rules.yaml"
        rules.write_text("version: 1\nrules:\n  - drop: [/data]\n")
        ports = [f"--spare-port={free_address().port}", f"--admin-port={free_address().port}"]
        serve = ["--managed-fields=drop", *(["--config", rules] if by_name else [])]
        wrapped = apply(output(hooktrim("wrap", "--image", IMAGE, *ports, *flags, "--", *serve, stdin=manifests)))
        assert container_names(wrapped) == ["labeler", "hooktrim"]

        # In a rollout, the one Service has to reach old pods and new ones.
        write_through_a_pod_of(original, "saw managedFields: true")
        write_through_a_pod_of(wrapped, "saw managedFields: false")
        assert apply(manifests) == original
        restored = api.get(f"/api/v1/namespaces/{namespace}/services/labeler")["spec"]["ports"]
        assert restored[0]["targetPort"] == service["spec"]["ports"][0]["targetPort"]
        if flags and not by_name:
            # The Service has its number back at once, while wrapped pods still run.
            write_through_a_pod_of(wrapped, "saw managedFields: true")


def test_what_a_wrapped_sidecar_records_is_fetched_by_its_own_binary(
    api, certs, labeler, with_secret, tmp_path, running
):
    _, deployment, _ = yaml.safe_load_all(output(hooktrim("wrap", "--image", IMAGE, WEBHOOK, "--", "--record=kept")))
    template = deployment["spec"]["template"]
    proxy = running(start_sidecar(api, with_secret, template, template["spec"]["containers"][-1], labeler))

    def bench(reviews):
        return hooktrim("bench", f"--url=https://{proxy.address}/label", f"--ca={certs / 'ca.crt'}", "-n3", reviews)

    def fetched():
        output(bench(ROOT / "tests/data/corpus/pod-create.json"))
        return hooktrim("recordings", f"/proc/{proxy.process.pid}/cwd/kept").stdout

    reviews = tmp_path / "reviews.json"
    reviews.write_text(wait_until(fetched, "a recording"))
    assert {json.loads(line)["request"]["kind"]["kind"] for line in reviews.read_text().splitlines()} == {"Pod"}
    output(bench(reviews))
