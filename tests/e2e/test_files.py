"""`trim`, `diff` and `inspect` against the real kubectl and kube-apiserver."""

import gzip
import json
import random
import re
import secrets
import subprocess

import pytest

from harness.objects import DEPLOYMENTS, corpus_object
from harness.tools import ROOT, hooktrim_binary

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
ANNOTATION_LIMIT = 262_144
HEADER = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a, managedFields: []}\n"


def hooktrim(*arguments, stdin="", code=0):
    command = [hooktrim_binary(), *map(str, arguments)]
    done = subprocess.run(command, input=stdin.encode(), capture_output=True, check=False)
    assert done.returncode == code, done.stderr
    return done.stdout.decode()


def usage(manifest, name, *flags):
    [report] = json.loads(hooktrim("inspect", "--json", *flags, stdin=json.dumps(manifest), code=1))
    return next(limit for limit in report["limits"] if limit["name"] == name)


@pytest.fixture
def kubectl(cluster):
    def run(*arguments, stdin=None):
        done = cluster.run("kubectl", *arguments, stdin=stdin)
        assert done.returncode == 0, done.stderr[-1000:]
        return done.stdout

    return run


@pytest.fixture
def reformat(kubectl):
    """What kubectl reads from some text, printed in a format, without the server's help."""
    return lambda text, output: kubectl("patch", "--local", "-f-", "--type=json", "-p[]", f"-o{output}", stdin=text)


@pytest.fixture
def our_reading(tmp_path):
    """What hooktrim reads as the `spec` of a Sample, by way of the patch that adds it."""
    (tmp_path / "bare.yaml").write_text(HEADER)

    def read(text):
        [add] = json.loads(hooktrim("diff", tmp_path / "bare.yaml", "-", stdin=text))
        return add["value"]

    return read


def awkward_sample():
    generator = random.Random(0)
    alphabets = ["-?:,#&*!|>'\"%=~ \t\n\r\\{}[]aeny01._\xa0\u2028\ufeff😀", "ab \n'\u2028\u2029", "0189_.eExob+-:"]
    texts = {"on", "y", "1e3", "0644", "null", "1:30", "2024-01-02", "---", "k" * 1100, "word " * 40 + "end"}
    texts |= {"".join(generator.choices(a, k=generator.randrange(8))) for a in alphabets for _ in range(1000)}
    spec = [{text: text} for text in sorted(texts)]
    return {"apiVersion": "example.com/v1", "kind": "Sample", "metadata": {"name": "a"}, "spec": spec}


def test_kubectl_reads_the_yaml_dialect_table_as_we_do(reformat, our_reading):
    cases = json.loads((ROOT / "tests/data/yaml-dialect.json").read_text())
    text = HEADER + "spec:\n"
    for case in cases:
        text += "-\n" + re.sub("(^|[\n\u2028\u2029\x85])(?=[^\n\u2028\u2029])", r"\1  ", case["yaml"])
    expected = [json.loads(case["json"]) for case in cases]

    assert json.loads(reformat(text, "json"))["spec"] == expected
    assert our_reading(text) == expected


def test_real_manifests_mean_the_same_to_us_as_to_kubectl(outside, reformat, our_reading):
    files = sorted((outside / "manifests").glob("*.yaml"))
    assert files
    for file in files:
        # As the items of one `spec`, so that one run of each program reads them all.
        documents = re.split(r"^---.*\n", file.read_text(), flags=re.MULTILINE)
        text = HEADER + "spec:\n" + "".join("-\n" + re.sub("(?m)^(?=.)", "  ", document) for document in documents)
        assert our_reading(text) == json.loads(reformat(text, "json"))["spec"], file.name


def test_yaml_that_kubectl_writes_means_the_same_to_us(reformat, our_reading):
    sample = awkward_sample()
    # kubectl itself fails to print a key of more than 1,024 characters.
    sample["spec"].remove({"k" * 1100: "k" * 1100})
    assert our_reading(reformat(json.dumps(sample), "yaml")) == sample["spec"]


def test_yaml_that_we_write_means_the_same_to_kubectl(reformat):
    sample = awkward_sample()
    # Cutting an anchor that is in use makes `trim` write the whole document anew.
    spec = json.dumps(sample["spec"]).replace(r"\ud83d\ude00", "😀").replace('{"kkk', '{? "kkk')
    header = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {managedFields: [&name a], name: *name}\n"
    written = hooktrim("trim", stdin=f"{header}spec: {spec}\n")

    assert '\n- "on": "on"\n' in written
    assert json.loads(reformat(written, "json")) == sample


@pytest.fixture
def deployment(api, kubectl):
    """The name of a live Deployment that has managedFields and a last-applied annotation."""
    manifest, name = corpus_object("deployment-update"), f"files-{secrets.token_hex(4)}"
    manifest["metadata"] = {"name": name, "annotations": {"team": "a"}}
    kubectl("apply", "-f-", stdin=json.dumps(manifest))
    yield name
    api.delete(f"{DEPLOYMENTS}/{name}")


@pytest.mark.parametrize("output", ["yaml", "json"])
@pytest.mark.parametrize("as_list", [False, True])
def test_trim_gives_byte_for_byte_what_kubectl_prints_without_managed_fields(kubectl, deployment, output, as_list):
    get = ["get", "deploy", f"--field-selector=metadata.name={deployment}" if as_list else deployment, f"-o{output}"]
    full = kubectl(*get, "--show-managed-fields")

    assert "fieldsV1" in full
    assert hooktrim("trim", stdin=full) == kubectl(*get)


@pytest.mark.parametrize("shown", ["true", "false"])
def test_diff_applies_with_kubectl_patch_and_keeps_what_is_hidden(api, kubectl, deployment, tmp_path, shown):
    before = api.get(f"{DEPLOYMENTS}/{deployment}")
    after = json.loads(kubectl("get", "deploy", deployment, "-ojson"))
    containers = after["spec"]["template"]["spec"]["containers"]
    containers.insert(0, {**containers[0], "name": "first", "ports": [{"containerPort": 9, "protocol": "TCP"}]})
    after["metadata"]["labels"] = {"acme.test/tier": "on"}
    del after["metadata"]["annotations"], after["status"]
    (tmp_path / "after.json").write_text(json.dumps(after))

    live = kubectl("get", "deploy", deployment, "-oyaml", f"--show-managed-fields={shown}")
    patch = hooktrim("diff", "--drop=last-applied,status", "-", tmp_path / "after.json", stdin=live)
    kubectl("patch", "deploy", deployment, "--type=json", "-p", patch)

    stored = api.get(f"{DEPLOYMENTS}/{deployment}")
    assert sorted(op["op"] for op in json.loads(patch)) == ["add", "add", "remove", "test"]
    assert stored["spec"] == after["spec"]
    assert stored["metadata"]["labels"] == after["metadata"]["labels"]
    assert stored["metadata"]["annotations"] == {LAST_APPLIED: before["metadata"]["annotations"][LAST_APPLIED]}
    managers = {entry["manager"] for entry in stored["metadata"]["managedFields"]}
    assert managers == {"kubectl-client-side-apply", "kubectl-patch"}


def config_map(text, **metadata):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "large", **metadata}, "data": {"a": text}}


def cluster_role(text):
    rules = [{"verbs": ["get"], "nonResourceURLs": [f"/{text}"]}]
    metadata = {"name": "large", "namespace": "ignored"}
    return {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, "rules": rules}


def custom(text):
    spec = {"text": text, "numbers": [1.0, 1e21, 1e-7, 0.1, 2**53 + 1, 2**70], "nothing": None}
    return {"apiVersion": "example.com/v1", "kind": "Sample", "metadata": {"name": "large"}, "spec": spec}


def definition(text):
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "description": text}}
    names = {"kind": "Large", "plural": "larges"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "larges.example.com", "creationTimestamp": None},
        "spec": {"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]},
    }


def annotated(text):
    return config_map(text, namespace="default", annotations={"note": "é<" * 100, LAST_APPLIED: "stale"})


def at_the_limit(make, name, *flags, size=ANNOTATION_LIMIT):
    """The largest manifest that `inspect` lets pass, and one that is a byte larger."""
    text = '<é&"\n\u2028\x01😀>' + "x" * (size - 20_000)
    measured = usage(make(text), name, *flags)
    text += "x" * (measured["limitBytes"] - measured["bytes"])
    fits, too_large = make(text), make(text + "x")
    assert [usage(manifest, name, *flags)["level"] for manifest in (fits, too_large)] == ["near", "over"]
    return json.dumps(fits), json.dumps(too_large)


@pytest.mark.parametrize(
    ("make", "flags"),
    [
        (config_map, []),
        (config_map, ["-nkube-public"]),
        (annotated, []),
        (cluster_role, []),
        (custom, []),
        (definition, []),
    ],
)
def test_inspect_agrees_with_the_server_to_the_byte_on_client_side_apply(cluster, kubectl, make, flags):
    cluster.custom_resource("Sample")
    fits, too_large = at_the_limit(make, "client-side-apply", *flags)
    apply = ["apply", "--dry-run=server", "-f-", *flags]

    kubectl(*apply, stdin=fits)
    assert f"more than {ANNOTATION_LIMIT} bytes" in cluster.run("kubectl", *apply, stdin=too_large).stderr
    kubectl(*apply, "--server-side", stdin=too_large)


@pytest.mark.parametrize(
    ("name", "make", "size"),
    [
        ("annotations", lambda text: config_map("", annotations={"a": text}), ANNOTATION_LIMIT),
        ("data", config_map, 1 << 20),
    ],
)
def test_inspect_agrees_with_the_server_to_the_byte_on_create(cluster, kubectl, name, make, size):
    fits, too_large = at_the_limit(make, name, size=size)
    create = ["create", "--dry-run=server", "-f-"]

    kubectl(*create, stdin=fits)
    assert f"more than {size} bytes" in cluster.run("kubectl", *create, stdin=too_large).stderr


@pytest.mark.parametrize(
    ("name", "limit", "query", "refusal"),
    [
        ("etcd", 1536 << 10, "", b"etcdserver: request is too large"),
        ("request", 3 << 20, "?dryRun=All", b"limit is 3145728"),
    ],
)
def test_inspect_is_within_a_kilobyte_of_the_server_on_whole_objects(cluster, api, name, limit, query, refusal):
    path = cluster.custom_resource("Sample")
    fits, too_large = custom("x" * (limit - 1000)), custom("x" * limit)

    assert [usage(manifest, name)["level"] for manifest in (fits, too_large)] == ["near", "over"]
    assert refusal in api.request("POST", path + query, too_large).body
    api.create(path + query, fits)
    api.request("DELETE", f"{path}/large")


@pytest.mark.parametrize(("review", "fits"), [("crd-update-server-side", False), ("crd-update-last-applied", True)])
def test_inspect_flags_the_prometheus_crd_and_not_the_issuer_crd(cluster, outside, review, fits):
    path = outside / f"reviews/{review}.json.gz"
    text = hooktrim("inspect", path, code=0 if fits else 1)
    assert ("warning: too large for client-side apply" in text) != fits

    manifest = json.loads(gzip.decompress(path.read_bytes()))["request"]["object"]
    manifest["metadata"] = {key: manifest["metadata"][key] for key in ("name", "annotations")}
    done = cluster.run("kubectl", "apply", "--dry-run=server", "-f-", stdin=json.dumps(manifest))
    assert (done.returncode == 0) == fits
    assert (f"more than {ANNOTATION_LIMIT} bytes" in done.stderr) != fits


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"finalizers": ["a.test/1", "a.test/3"]}, {"finalizers": ["a.test/2", "a.test/3"]}),
        ({"labels": {"ours": "1"}}, {"labels": {"theirs": "1"}}),
    ],
    ids=["finalizer", "label"],
)
def test_a_patch_is_refused_once_another_writer_has_changed_the_object(cluster, kubectl, tmp_path, ours, theirs):
    name = f"raced-{secrets.token_hex(4)}"
    metadata = {"name": name, "finalizers": ["a.test/1", "a.test/2", "a.test/3"]}
    kubectl("create", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))

    def live():
        return json.loads(kubectl("get", "configmap", name, "-ojson"))

    def our_patch(*flags):
        (tmp_path / "before.yaml").write_text(kubectl("get", "configmap", name, "-oyaml"))
        after = live()
        after["metadata"] |= ours
        return hooktrim("diff", *flags, tmp_path / "before.yaml", "-", stdin=json.dumps(after))

    command = ("patch", "configmap", name, "--type=json", "-p")
    stale, unguarded = our_patch(), our_patch("--no-guard")
    kubectl("patch", "configmap", name, "--type=merge", "-p", json.dumps({"metadata": theirs}))
    assert cluster.run("kubectl", *command, stale).returncode != 0
    assert live()["metadata"].items() >= theirs.items()

    kubectl(*command, unguarded)
    assert not live()["metadata"].items() >= theirs.items()
    kubectl("patch", "configmap", name, "--type=merge", "-p", json.dumps({"metadata": dict.fromkeys(ours)}))
    kubectl(*command, our_patch())
    assert live()["metadata"].items() >= ours.items()


def test_a_guarded_patch_is_refused_once_the_list_has_changed(cluster, kubectl, tmp_path):
    name = f"guard-{secrets.token_hex(4)}"
    first, second, third = (f"example.com/{word}" for word in ("first", "second", "third"))
    # The server compares text, and writes some of these characters as escapes.
    awkward = 'a<b>&\u2028\u00e9\t"\\/\U0001f600'
    container = {"name": "app", "image": "app", "args": [awkward, "old"]}
    template = {
        "apiVersion": "v1",
        "kind": "PodTemplate",
        "metadata": {"name": name, "finalizers": [first, second, third]},
        "template": {"spec": {"containers": [container]}},
    }
    kubectl("create", "-f-", stdin=json.dumps(template))

    def live():
        return json.loads(kubectl("get", "podtemplate", name, "-ojson"))

    def patch_that_removes_the_second():
        # Without a resourceVersion, so that the tests of the elements are the only ones.
        after = live()
        del after["metadata"]["resourceVersion"]
        (tmp_path / "before.yaml").write_text(json.dumps(after))
        after["metadata"]["finalizers"].remove(second)
        after["template"]["spec"]["containers"][0]["args"][1] = "new"
        return hooktrim("diff", "--guard", tmp_path / "before.yaml", "-", stdin=json.dumps(after))

    command = ("patch", "podtemplate", name, "--type=json", "-p")
    stale = patch_that_removes_the_second()
    kubectl(*command, json.dumps([{"op": "remove", "path": "/metadata/finalizers/0"}]))
    assert cluster.run("kubectl", *command, stale).returncode != 0
    assert live()["metadata"]["finalizers"] == [second, third]

    kubectl(*command, patch_that_removes_the_second())
    assert live()["metadata"]["finalizers"] == [third]
    assert live()["template"]["spec"]["containers"][0]["args"] == [awkward, "new"]
