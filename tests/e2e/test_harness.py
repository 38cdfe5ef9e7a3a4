"""The other tests rely on a webhook being called for exactly the length of its block."""

from harness.scripted import Script, start_scripted


def test_a_webhook_is_called_through_its_service_only_while_configured(cluster, api, certs, running):
    service, script = cluster.service(), Script('[{"op":"add","path":"/data","value":{"k":"v"}}]')
    running(start_scripted(certs, service.address, script))

    def write():
        return api.create("/api/v1/namespaces/default/configmaps?dryRun=All", {"metadata": {"name": "c"}})

    with cluster.webhook(service, "/", ["configmaps"]):
        assert write()["data"] == {"k": "v"}
    assert "data" not in write()
