"""A wrapped webhook through rollouts and renewals."""

import json
import time

import pytest

from cluster import run
from harness.process import wait_until
from harness.tools import hooktrim_binary
from webhooks import IMAGE, PORT, Webhook
from writes import config_map, write


@pytest.mark.parametrize(
    ("name", "shape", "wrapped_route"),
    [
        ("keeps-number", {}, (PORT, True)),
        ("takes-name", {"target_port": "webhook", "has_port_flag": False}, ("webhook", False)),
        ("retargets-service", {"has_port_flag": False}, ("webhook", False)),
    ],
)
def test_no_write_fails_from_wrap_to_unwrap(cluster, install, old_ca, new_ca, name, shape, wrapped_route):
    webhook = Webhook(cluster, name, **shape)
    writers = install([webhook])
    before = specs(webhook)

    def settle(hidden):
        cluster.roll_out()
        writers.settle(name, hidden={hidden})

    with writers.step("wrap"):
        wrap(webhook, old_ca, "--allow-new-port", serve=["--record=/recordings"])
        settle(hidden=True)
        fetch = ["exec", f"deployment/{name}", "-c", "hooktrim", "--", "/hooktrim", "recordings", "/recordings"]
        assert {json.loads(line)["request"]["name"] for line in cluster.kubectl(*fetch).splitlines()} == {name}
        assert route(webhook) == wrapped_route

    with writers.step("restart"):
        cluster.kubectl("rollout", "restart", "deployments")
        settle(hidden=True)

    with writers.step("renew under a new CA"):
        cluster.apply(webhook.configuration(old_ca, new_ca))
        await_renewal = watch_for_renewal(cluster, [webhook], new_ca)
        cluster.apply(webhook.secret(new_ca))
        # A change to a pod makes the kubelet update its volumes now.
        cluster.kubectl("annotate", "pods", "--all", "hooktrim.test/renewed=true")
        await_renewal()
        cluster.apply(webhook.configuration(new_ca))
        settle(hidden=True)

    with writers.step("unwrap"):
        cluster.apply(*webhook.workload())
        settle(hidden=False)

    assert specs(webhook) == before
    writers.assert_none_went_wrong()


@pytest.mark.parametrize("reads", ["watches", "mounts"])
def test_an_abrupt_change_of_ca_fails_writes_only_until_the_webhook_has_its_certificate(
    cluster, install, old_ca, new_ca, reads
):
    watches = reads == "watches"
    webhooks = bare, wrapped = [Webhook(cluster, name, watches_secret=watches) for name in (reads, f"{reads}-wrapped")]
    writers = install(webhooks)
    with writers.step("wrap"):
        wrap(wrapped, old_ca, f"--secret={wrapped.name}")
        cluster.roll_out()
        writers.settle(wrapped.name, hidden={True})
        await_renewal = watch_for_renewal(cluster, webhooks, new_ca)
        changes = [each.secret(new_ca) for each in webhooks] + [each.configuration(new_ca) for each in webhooks]
    writers.assert_none_went_wrong()

    with writers.step("change the CA abruptly") as step:
        cluster.apply(*changes)
        await_renewal()
        for each in webhooks:
            writers.settle(each.name)

    assert step.unmutated(bare.name) + step.unmutated(wrapped.name) == []
    if watches:
        # The sidecar does not wait for the kubelet, which takes hundreds of writes, if the webhook does not.
        assert len(step.failed(wrapped.name)) <= len(step.failed(bare.name))


def wrap(webhook, authority, *flags, serve=()):
    """Wraps the manifests that were installed, and applies them in the same way."""
    items = [*webhook.workload(), webhook.configuration(authority)]
    manifests = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    # With `drop`, the webhook's witness tells each trimmed write from one that is relayed.
    command = ["wrap", f"--image={IMAGE}", *flags, "--", "--managed-fields=drop", *serve]
    webhook.cluster.apply(*json.loads(run(hooktrim_binary(), *command, stdin=manifests))["items"])


def specs(webhook):
    service, deployment = webhook.cluster.get(f"service/{webhook.name}", f"deployment/{webhook.name}")["items"]
    return service["spec"], deployment["spec"]["template"]["spec"]


def route(webhook):
    """The Service's targetPort, and whether the sidecar has the webhook's old number."""
    service, pod = specs(webhook)
    return service["ports"][0]["targetPort"], PORT in [port["containerPort"] for port in pod["containers"][1]["ports"]]


def watch_for_renewal(cluster, webhooks, authority):
    """Gives each webhook a second configuration, which trusts `authority` alone. Returns a wait until those work."""
    probes = [f"{each.name}-probe" for each in webhooks]
    cluster.apply(
        *(config_map(cluster, probe) for probe in probes),
        *(each.configuration(authority, selecting=probe) for each, probe in zip(webhooks, probes, strict=True)),
    )
    for probe in probes:
        wait_until(lambda probe=probe: "x509" in (write(cluster, probe).error or ""), f"{probe} to be refused")

    def renewed(probe):
        time.sleep(1)
        return write(cluster, probe).mutated

    def await_renewal():
        for probe in probes:
            wait_until(lambda probe=probe: renewed(probe), f"{probe} to be served the new certificate", timeout=180)

    return await_renewal
