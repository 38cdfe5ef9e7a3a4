"""The Helm chart, installed on a real server, with its container run as it was rendered."""

import json
import shutil
import tomllib
from contextlib import contextmanager

import pytest
import yaml

from harness.cluster import Service
from harness.peers import start_controller_runtime
from harness.process import Address, free_address
from harness.tools import ROOT
from node import (
    CHART,
    admit_pod,
    hooktrim,
    new_namespace,
    output,
    route_service,
    start_container,
    store_pair,
    stored_template,
    witnessed_write,
)

OFFLINE = "--set=tls.allowOffline=true"
UPSTREAM = {"upstream": {"url": "https://injector.platform.svc:443"}}
RULES = [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}]
AKS = {"admissions.enforcer/disabled": "true"}
MUTATING = {"enabled": True, "type": "Mutating", "rules": RULES}
SIDE_EFFECTS = MUTATING | {"sideEffects": "NoneOnDryRun"}
EVIDENCE = {"verifyIgnore": ["/data/a: b"], "verifySuspend": False, "reuse": "10s"}
EVERYTHING = {
    "upstream": UPSTREAM["upstream"] | {"ca": {"secret": "ca"}, "clientCertSecret": "client", "resend": False},
    "trim": {"config": {"version": 1, "rules": [{"drop": ["/status"]}]}},
    "webhook": {
        "enabled": True,
        "type": "Validating",
        "annotations": AKS,
        "rules": RULES,
        "namespaceSelector": {"matchLabels": {"a": "b"}},
    },
    "autoscaling": {"enabled": True},
    "networkPolicy": {"enabled": True, "from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}], "egress": [{}]},
    "podLabels": {"team": "true"},
    "podAnnotations": {"note": "a: b # c"},
    "imagePullSecrets": [{"name": "registry"}],
    "tolerations": [{"operator": "Exists"}],
}


def helm(cluster, *arguments, values, program="helm"):
    return cluster.run(program, *arguments, "--values=-", stdin=json.dumps(values))


def render(cluster, values, chart=CHART):
    offline = [OFFLINE] if chart == CHART else []
    text = output(helm(cluster, "template", "hooktrim", chart, "--namespace=proxies", *offline, values=values))
    return [each for each in yaml.safe_load_all(text) if each]


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


@contextmanager
def release(cluster, namespace, values, chart=CHART, program="helm"):
    output(helm(cluster, "install", "hooktrim", chart, f"--namespace={namespace}", values=values, program=program))
    try:
        yield
    finally:
        output(cluster.run(program, "uninstall", "hooktrim", f"--namespace={namespace}"))


def free_ports():
    return {"https": free_address().port, "admin": free_address().port}


@pytest.mark.parametrize("program", ["helm", "helm3"])
@pytest.mark.parametrize("values", [UPSTREAM, EVERYTHING])
def test_lint(cluster, program, values):
    assert "0 chart(s) failed" in output(
        helm(cluster, "lint", "--strict", CHART, OFFLINE, values=values, program=program)
    )


def test_chart_and_plugin_have_the_version_of_the_crate():
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    plugin = yaml.safe_load((ROOT / "deploy/helm-plugin/plugin.yaml").read_text())
    assert {chart["version"], chart["appVersion"], plugin["version"]} == {version}


def test_the_url_alone_gives_a_proxy_with_no_access_to_the_api(cluster):
    objects = render(cluster, UPSTREAM)
    assert {each["kind"] for each in objects} == {"Deployment", "Service", "Secret", "PodDisruptionBudget"}
    pod = of_kind(objects, "Deployment")[0]["spec"]["template"]["spec"]
    assert pod["automountServiceAccountToken"] is False
    [container] = pod["containers"]
    assert "--upstream-ca=upstream/ca.crt" in container["args"]
    assert [each for each in container["args"] if each.startswith(("--managed-fields", "--max-concurrency"))] == []
    assert container["readinessProbe"]["timeoutSeconds"] == 5


@pytest.mark.parametrize("program", ["helm", "helm3"])
def test_a_certificate_is_generated_only_where_the_cluster_can_be_seen(cluster, program):
    refused = helm(cluster, "template", CHART, values=UPSTREAM, program=program)
    assert refused.returncode != 0
    for way_out in ("tls.certManager.enabled=true", "tls.existingSecret", "tls.allowOffline=true"):
        assert way_out in refused.stderr
    output(helm(cluster, "template", CHART, "--dry-run=server", values=UPSTREAM, program=program))


@pytest.mark.parametrize("program", ["helm", "helm3"])
def test_no_upgrade_under_an_autoscaler_changes_the_replicas(cluster, api, program):
    namespace = new_namespace(api)
    deployment = f"/apis/apps/v1/namespaces/{namespace}/deployments/hooktrim"

    def replicas_after_upgrade():
        values = UPSTREAM | {"autoscaling": {"enabled": True}}
        output(helm(cluster, "upgrade", "hooktrim", CHART, f"--namespace={namespace}", values=values, program=program))
        return api.get(deployment)["spec"]["replicas"]

    with release(cluster, namespace, UPSTREAM | {"replicas": 3}, program=program):
        assert [replicas_after_upgrade(), replicas_after_upgrade()] == [3, 3]
        # As the autoscaler does.
        api.request(
            "PUT", f"{deployment}/scale", api.get(f"{deployment}/scale") | {"spec": {"replicas": 5}}
        ).expect_ok()
        assert [replicas_after_upgrade(), replicas_after_upgrade()] == [5, 5]


def test_every_option_passes_strict_validation_and_pod_security(cluster, api):
    api.request("POST", "/api/v1/namespaces", {"metadata": {"name": "proxies"}})
    objects = render(cluster, EVERYTHING)
    strict = ["create", "--dry-run=server", "--validate=strict", "--filename=-"]
    output(cluster.run("kubectl", *strict, stdin=yaml.safe_dump_all(objects)))
    assert {"ConfigMap", "HorizontalPodAutoscaler", "NetworkPolicy"} <= {each["kind"] for each in objects}

    [deployment], [configuration] = of_kind(objects, "Deployment"), of_kind(objects, "ValidatingWebhookConfiguration")
    assert "replicas" not in deployment["spec"]
    assert deployment["spec"]["template"]["metadata"]["annotations"]["note"] == "a: b # c"
    assert configuration["metadata"]["annotations"] == AKS
    admit_pod(api, new_namespace(api), deployment["spec"]["template"]).expect_ok()
    [excluded] = configuration["webhooks"][0]["namespaceSelector"]["matchExpressions"]
    assert (excluded["operator"], excluded["values"]) == ("NotIn", ["proxies", "kube-system", "platform"])


def test_the_objects_for_other_operators_refer_to_each_other(cluster):
    wanted = {"commonName": "hooktrim.proxies.svc", "privateKey": {"algorithm": "ECDSA", "size": 521}}
    values = {"tls": {"certManager": {"enabled": True} | wanted}, "podMonitor": {"enabled": True}}
    objects = render(cluster, UPSTREAM | values | {"webhook": MUTATING | {"annotations": AKS}})
    assert of_kind(objects, "Secret") == []
    template = of_kind(objects, "Deployment")[0]["spec"]["template"]
    certificates = {each["metadata"]["name"]: each["spec"] for each in of_kind(objects, "Certificate")}
    issuers = {each["metadata"]["name"]: each["spec"] for each in of_kind(objects, "Issuer")}

    [configuration] = of_kind(objects, "MutatingWebhookConfiguration")
    assert configuration["metadata"]["annotations"] == AKS | {"cert-manager.io/inject-ca-from": "proxies/hooktrim"}
    assert "caBundle" not in configuration["webhooks"][0]["clientConfig"]
    serving, authority = certificates["hooktrim"], certificates["hooktrim-ca"]
    assert wanted.items() <= serving.items()
    assert serving["dnsNames"] == ["hooktrim.proxies.svc"]
    assert serving["secretName"] == template["spec"]["volumes"][0]["secret"]["secretName"]
    assert issuers[serving["issuerRef"]["name"]] == {"ca": {"secretName": authority["secretName"]}}
    assert issuers[authority["issuerRef"]["name"]] == {"selfSigned": {}}

    monitor = of_kind(objects, "PodMonitor")[0]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= template["metadata"]["labels"].items()
    assert monitor["podMetricsEndpoints"][0]["port"] == template["spec"]["containers"][0]["ports"][1]["name"]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"upstream": {}}, "set upstream.url"),
        ({"upstream": {"url": "http://injector.platform.svc"}}, "plain HTTP"),
        ({"upstream": {"url": "https://injector.platform.svc/mutate"}}, "must end after the port"),
        ({"replicaCount": 3}, "replicaCount"),
        ({"webhook": {"enabled": True, "rules": RULES}}, "set webhook.type"),
        ({"webhook": {"enabled": True, "type": "Validating"}}, "set webhook.rules"),
        ({"maxConcurrency": 0}, "maxConcurrency"),
        ({"webhook": MUTATING, "tls": {"existingSecret": "s"}}, "set tls.caBundle"),
        ({"tls": {"existingSecret": "s", "certManager": {"enabled": True}}}, "set only one of"),
        ({"trim": {"drop": ["/status"], "config": {"version": 1}}}, "trim.config holds all the rules"),
        ({"trim": {"config": {"rules": []}}}, "version"),
        ({"observe": True, "upstream": UPSTREAM["upstream"] | {"function": True}}, "observe is for a webhook"),
        ({"upstream": UPSTREAM["upstream"] | {"functionInput": "request"}}, "set upstream.function too"),
        ({"upstream": UPSTREAM["upstream"] | {"ca": {"secret": "s", "pem": "p"}}}, "only one of upstream.ca"),
        ({"trim": {"drop": ["spec"]}}, "/trim/drop/0"),
        ({"reuse": "61s"}, "reuse must be a minute at most"),
        ({"reuse": "10s", "webhook": SIDE_EFFECTS}, "set allowSideEffects=true"),
        ({"trim": {"config": {"version": 1, "rules": [{"reuse": "1s"}]}}, "webhook": SIDE_EFFECTS}, "reuse skips"),
        ({"trim": {"keep": ["/a~b"]}}, "/trim/keep/0"),
        ({"tls": {"caBundle": "-----BEGIN CERTIFICATE-----"}}, "tls.caBundle did not sign"),
        ({"tls": {"certManager": {"enabled": True, "privateKey": {"size": 224}}}}, "ECDSA keys of 224 bits"),
    ],
)
def test_values_that_would_not_work_are_refused(cluster, values, words):
    done = helm(cluster, "template", CHART, OFFLINE, values=UPSTREAM | values)
    assert done.returncode != 0
    assert words in done.stderr


def test_the_values_for_verification_reuse_and_functions_become_flags(cluster):
    def arguments(values):
        [deployment] = of_kind(render(cluster, UPSTREAM | {"verifySample": 0.5} | values), "Deployment")
        return set(deployment["spec"]["template"]["spec"]["containers"][0]["args"])

    assert arguments(EVIDENCE) - arguments({}) == {"--verify-ignore=/data/a: b", "--no-suspend", "--reuse=10s"}
    # YAML reads a bare `off` as false.
    for value, flag in [(4, "4"), ("4", "4"), ("off", "off"), (False, "off")]:
        assert arguments({"maxConcurrency": value}) - arguments({}) == {f"--max-concurrency={flag}"}
    assert "--managed-fields=auto" in arguments({"trim": {"managedFields": "auto"}})
    for consent in ("observe", "allowSideEffects"):
        assert "--reuse=10s" in arguments({"reuse": "10s", "webhook": SIDE_EFFECTS, consent: True})
    function = UPSTREAM["upstream"] | {"function": True}
    with_request = arguments({"upstream": function | {"functionInput": "request"}})
    assert with_request - arguments({"upstream": function}) == {"--function-input=request"}


def test_a_rules_file_can_be_given_as_text(cluster):
    text = "# A comment.\nversion: 1\nrules:\n  - drop: [status]\n"
    objects = render(cluster, UPSTREAM | {"trim": {"config": text}})
    assert of_kind(objects, "ConfigMap")[0]["data"] == {"rules.yaml": text}
    [container] = of_kind(objects, "Deployment")[0]["spec"]["template"]["spec"]["containers"]
    assert "--config=rules/rules.yaml" in container["args"]


@pytest.mark.parametrize("program", ["helm", "helm3"])
@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("", None),
        ("[]", None),
        ("[{}, {managedFields: auto}]", None),
        ("[{drop: [status, last-applied, /a~0~1/*/0], keep: [/spec], protect: [/a//b], managedFields: owners}]", None),
        ('[{match: {paths: [/a/*, "*"], groups: ["", apps], kinds: [Pod], operations: [CREATE, "*"]}}]', None),
        ("[{reuse: 0s}, {reuse: 500ms}, {reuse: 60s}, {reuse: 1m}]", None),
        ("[{reuse: 61s}]", "a minute at most"),
        ("[{reuse: 10}]", "written like 500ms"),
        ("[", "did not find expected"),
        ("[]\nrule: []", 'unknown key "rule"'),
        ("{drop: [/a]}", "rules must be a list"),
        ("[status]", "rules[0] must be a map"),
        ("[{}, {dorp: [/a]}]", 'rules[1] has the unknown key "dorp"'),
        ("[{managedFields: all}]", "must be auto, drop, owners or keep"),
        ("[{drop: /a}]", "drop must be a list"),
        ("[{drop: [spec]}]", '"spec" is not a JSON Pointer'),
        ("[{keep: [/spec/]}]", '"/spec/" is not a JSON Pointer'),
        ("[{protect: [/a~b]}]", '"/a~b" is not a JSON Pointer'),
        (f"[{{drop: [{'/a' * 65}]}}]", "is not a JSON Pointer"),
        ("[{match: {kind: [Pod]}}]", 'unknown key "kind"'),
        ("[{match: {kinds: [{a: b}]}}]", "is not a kind"),
        ("[{match: {paths: [mutate]}}]", "is not a URL path"),
        ("[{match: {groups: [apps/v1]}}]", "leave out the version"),
        ("[{match: {groups: [core]}}]", "for the core group"),
        ("[{match: {operations: [create]}}]", "is not CREATE"),
    ],
)
def test_the_chart_refuses_the_rules_that_hooktrim_does(cluster, tmp_path, program, rules, words):
    file = tmp_path / "rules.yaml"
    file.write_text(f"\ufeffversion: 1\nrules: {rules}\n", newline="\r\n")
    own = hooktrim("trim", "--url-path=/a/b", "--config", file, ROOT / "tests/data/corpus/pod-create.json")
    assert own.returncode == (2 if words else 0), own.stderr
    done = helm(cluster, "template", CHART, OFFLINE, f"--set-file=trim.config={file}", values=UPSTREAM, program=program)
    assert bool(done.returncode) == bool(words), done.stderr
    assert (words or "") in done.stderr


def test_bad_rules_fail_the_upgrade_and_good_ones_roll_the_pods(cluster, api):
    namespace = new_namespace(api)

    def values(rule):
        return UPSTREAM | {"trim": {"config": {"version": 1, "rules": [rule]}}}

    def stored():
        rules = api.get(f"/api/v1/namespaces/{namespace}/configmaps/hooktrim-rules")["data"]
        return rules, stored_template(api, namespace, "hooktrim")

    upgrade = ["upgrade", "hooktrim", CHART, f"--namespace={namespace}"]
    with release(cluster, namespace, values({"drop": ["/status"]})):
        before = stored()
        assert 'unknown key "dorp"' in helm(cluster, *upgrade, values=values({"dorp": ["/spec"]})).stderr
        assert stored() == before
        output(helm(cluster, *upgrade, values=values({"drop": ["/spec"]})))
        assert all(new != old for new, old in zip(stored(), before, strict=True))


@pytest.mark.parametrize(("program", "own_secret"), [("helm", False), ("helm", True), ("helm3", False)])
def test_a_release_serves_writes_before_and_after_an_upgrade(cluster, api, labeler, tmp_path, program, own_secret):
    namespace = new_namespace(api)
    selector = {"matchLabels": {"for": namespace}}
    values = {
        "upstream": {"url": f"https://{labeler}", "ca": {"pem": cluster.authority.ca.read_text()}},
        "webhook": MUTATING | {"path": "/witness", "objectSelector": selector},
        "trim": {"managedFields": "drop"},
        "ports": free_ports(),
        "service": {"port": free_address().port},
    }
    if own_secret:
        store_pair(cluster, namespace, "mine", "hooktrim", tmp_path)
        values["tls"] = {"existingSecret": "mine"}

    def write():
        template = stored_template(api, namespace, "hooktrim")
        with start_container(api, namespace, template), route_service(api, namespace, "hooktrim", template):
            return witnessed_write(api, {"for": namespace})

    def pair():
        return api.get(f"/api/v1/namespaces/{namespace}/secrets/{'mine' if own_secret else 'hooktrim-tls'}")["data"]

    with release(cluster, namespace, values, program=program):
        first_pair = pair()
        assert write() == ["saw managedFields: false"]

        change = {"trim": {"config": {"version": 1, "rules": [{"managedFields": "keep"}]}}, "verifySample": 0.00001}
        upgrade = ["upgrade", "hooktrim", CHART, f"--namespace={namespace}", "--reuse-values"]
        output(helm(cluster, *upgrade, values=change | EVIDENCE, program=program))
        assert pair() == first_pair
        assert write() == ["saw managedFields: true"]

    kinds = "deployment,service,secret,configmap,poddisruptionbudget,mutatingwebhookconfiguration"
    left = ["get", kinds, f"--namespace={namespace}", "--selector=app.kubernetes.io/name=hooktrim", "--output=name"]
    assert output(cluster.run("kubectl", *left)) == ""


def test_another_chart_embeds_the_sidecar(cluster, api, running, tmp_path):
    chart = shutil.copytree(ROOT / "tests/e2e/embedding-chart", tmp_path / "labeler")
    shutil.copytree(CHART, chart / "charts/hooktrim")
    namespace, upstream = new_namespace(api), free_address("127.0.0.2")
    running(
        start_controller_runtime(store_pair(cluster, namespace, "labeler-tls", "labeler", tmp_path / "pair"), upstream)
    )
    values = {
        "webhookPort": upstream.port,
        "servicePort": free_address().port,
        "hooktrim": {"ports": free_ports(), "trim": {"config": {"version": 1, "rules": [{"managedFields": "drop"}]}}},
    }
    assert {each["kind"] for each in render(cluster, values, chart)} == {"ConfigMap", "Deployment", "Service"}
    on_loopback = {"hooktrim": {"upstream": {"url": "https://127.0.0.1:9443"}}}
    sidecar = of_kind(render(cluster, on_loopback, chart), "Deployment")[0]["spec"]["template"]["spec"]["containers"][1]
    assert {"--upstream=https://127.0.0.1:9443", "--tls-cert=tls/tls.crt"} <= set(sidecar["args"])
    clash = helm(cluster, "template", chart, values={"webhookPort": 7443})
    assert "set hooktrim's ports.https to another" in clash.stderr

    with release(cluster, namespace, values, chart):
        template = stored_template(api, namespace, "labeler")
        running(start_container(api, namespace, template, pod_ip=upstream.host))
        running(route_service(api, namespace, "labeler", template))
        service = Service("labeler", namespace, Address("", values["servicePort"]))
        with cluster.webhook(service, "/witness", ["configmaps"]):
            assert witnessed_write(api, {}) == ["saw managedFields: false"]
