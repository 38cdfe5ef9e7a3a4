"""The standalone chart, put in front of a running webhook and taken away again as docs/deploy.md says."""

import json

from harness.tools import ROOT
from webhooks import IMAGE, RULES, Webhook


def test_no_write_fails_from_install_to_uninstall(cluster, install, old_ca, tmp_path):
    webhook = Webhook(cluster, "behind-chart")
    writers = install([webhook])
    own = webhook.configuration(old_ca)
    repository, tag = IMAGE.rsplit(":", 1)
    # By address, since the cluster may have no DNS.
    address = cluster.get("service", webhook.name)["spec"]["clusterIP"]
    selector = own["webhooks"][0]["namespaceSelector"]
    values = {
        "image": {"repository": repository, "tag": tag},
        "upstream": {"url": f"https://{address}", "serverName": webhook.host, "ca": {"pem": old_ca.ca.read_text()}},
        "trim": {"managedFields": "drop"},
        "webhook": {"type": "Mutating", "path": "/witness", "rules": RULES, "namespaceSelector": selector},
    }
    (tmp_path / "values.json").write_text(json.dumps(values))
    # The release's name is the label by which the `cluster` fixture finds configurations to delete.
    release = cluster.namespace

    def helm(verb, *flags):
        cluster.helm(verb, release, ROOT / "charts/hooktrim", f"--values={tmp_path}/values.json", *flags)
        cluster.roll_out()

    def pods():
        found = cluster.get("pods", f"--selector=app.kubernetes.io/instance={release}")["items"]
        return {pod["metadata"]["name"] for pod in found}

    with writers.step("install the chart"):
        helm("install")
        helm("upgrade", "--set=webhook.enabled=true")
        writers.settle(webhook.name, hidden={False, True})
        cluster.kubectl("delete", "mutatingwebhookconfiguration", own["metadata"]["name"])
        writers.settle(webhook.name, hidden={True})

    old_pods = pods()
    with writers.step("upgrade the chart"):
        helm("upgrade", "--set=webhook.enabled=true", "--set=memoryBudget=64MiB")
        writers.settle(webhook.name, hidden={True})
    assert len(pods() - old_pods) == 2

    with writers.step("uninstall the chart"):
        cluster.apply(own)
        writers.settle(webhook.name, hidden={False, True})
        cluster.helm("uninstall", release)
        writers.settle(webhook.name, hidden={False})

    writers.assert_none_went_wrong()
