"""The saving that `survey --measure` predicts, beside the saving in real writes."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

from harness import peers
from harness.cluster import WEBHOOK_NAME
from harness.objects import PODS, corpus_object
from harness.process import Address
from harness.tools import Json, hooktrim_binary, tool

from ..rig import Rig, expect_no_fallback
from ..routes import NO_WEBHOOK, Routes, labels, routed
from ..section import Section

_SECONDS = 7
# A saving is a small difference of two long times. From a dozen rounds it varies by more than the error allowed.
_ROUNDS = 100


def measure(rig: Rig) -> Section:
    cluster = rig.cluster
    webhooks = [
        ("controller-runtime", peers.start_controller_runtime, "/sidecar", False),
        ("kube-rs", peers.start_kube_rs, "/sidecar", False),
        ("OPA", peers.start_opa, peers.OPA_PATH, True),
        ("Pepr", lambda _, address: peers.start_pepr(cluster, address), peers.PEPR_PATH, True),
    ]
    section, rows = Section(), []
    close = section.at_most(1, "The predicted saving is off by at most 30% or 2 ms, whichever is more", "{:.0%}".format)
    skips = section.at_least(1, "`survey` says skip where wrapping loses", lambda right: "yes" if right else "no")
    for name, start, path, validating in webhooks:
        routes, wrapped = Routes(rig, "pods", "CREATE", validating), f"{name}, wrapped"
        address = routes.direct(name, start, path)
        proxy = routes.wrapped(wrapped, address, path, f"--managed-fields={'owners' if validating else 'drop'}")
        for review in rig.pick(["pod-create", "pod-create-200k"]):
            pod = corpus_object(review)
            times = routes.medians(partial(routes.create_pod, cluster.api, pod), _SECONDS, _ROUNDS)
            real = (times[name] - times[wrapped]) * 1000
            result = _predict(rig, name, address, pod)
            predicted, verdict = result["saving_ms"], result["verdict"]
            error = close.judge(abs(predicted - real) / max(2, 0.3 * abs(real)))
            if real < 0:
                verdict += f" {skips.verdict(verdict == 'skip')}"
            skips.judge(real >= 0 or result["verdict"] == "skip")
            savings = (f"{value:.2f} ms" for value in (real, predicted, result["objects"][0]["patch_ms"]))
            rows.append([name, f"`{review}`", *savings, error, verdict])
        expect_no_fallback(proxy)
    header = ["Webhook", "Write", "Real saving", "Predicted", "Of that, the patch", "Error ÷ allowed", "Verdict"]
    section.table(header, rows, text_columns=2)
    return section


def _predict(rig: Rig, route: str, address: Address, pod: Json) -> Json:
    """Has `survey` find the pod in the cluster, where no webhook has touched it, and measure a route's webhook."""
    api = rig.cluster.api
    path = f"{PODS}/{api.create(PODS, routed(pod, NO_WEBHOOK))['metadata']['name']}"
    # The webhooks are for CREATE only.
    relabel = [{"op": "replace", "path": "/metadata/labels/route", "value": labels(route)["route"]}]
    api.request("PATCH", path, json.dumps(relabel).encode(), "application/json-patch+json").expect_ok()
    (configuration,) = (
        each["metadata"]["name"]
        for kind in ("mutating", "validating")
        for each in api.get(f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations")["items"]
        if each["webhooks"][-1]["objectSelector"].get("matchLabels") == labels(route)
    )
    flags = [
        f"--kubeconfig={rig.cluster.kubeconfig}",
        f"--measure={configuration}/{WEBHOOK_NAME}",
        f"--address={address}",
    ]
    environment = os.environ | {"PATH": f"{Path(tool('kubectl')).parent}{os.pathsep}{os.environ['PATH']}"}
    output = subprocess.check_output([str(hooktrim_binary()), "survey", "--json", *flags], env=environment)
    api.delete(path)
    result: Json = json.loads(output)["measurement"]
    return result
