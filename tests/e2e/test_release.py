"""What releases have promised and only a real server can show. The rest is in tests/release."""

import json
import os
import subprocess
from pathlib import Path

from harness.cluster import WEBHOOK_NAME, start_cluster
from harness.objects import PODS, corpus_object
from harness.scripted import Script, start_scripted
from harness.tools import ROOT, hooktrim_binary, tool


def assert_has_fields_of(now, then, path=""):
    if now is None or then is None:
        return
    assert type(now) is type(then), path
    if isinstance(then, dict):
        for name, value in then.items():
            assert name in now, f"{path}/{name}"
            assert_has_fields_of(now[name], value, f"{path}/{name}")
    elif isinstance(then, list) and then:
        assert_has_fields_of(now[0], then[0], f"{path}/0")


def test_the_ranking_of_survey_has_the_fields_of_version_1():
    with start_cluster() as cluster:
        service = cluster.service()
        with (
            start_scripted(cluster.authority.pair, service.address, Script()),
            cluster.webhook(service, "/mutate", ["pods"]),
        ):
            cluster.api.create(PODS, corpus_object("pod-create"))
            flags = [f"--kubeconfig={cluster.kubeconfig}"]
            env = os.environ | {"PATH": f"{Path(tool('kubectl')).parent}{os.pathsep}{os.environ['PATH']}"}
            now = json.loads(subprocess.check_output([hooktrim_binary(), "survey", "--json", *flags], env=env))

    now["webhooks"] = [webhook for webhook in now["webhooks"] if webhook["name"] == WEBHOOK_NAME]
    assert_has_fields_of(now, json.loads((ROOT / "tests/release/v0.2/survey.json").read_text()))
