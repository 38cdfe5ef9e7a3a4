"""An ordinary kopf admission webhook. It listens on $WEBHOOK_HOST:$WEBHOOK_PORT with the pair in $WEBHOOK_CERTS."""

import json
import os
from pathlib import Path
from typing import Any

import kopf

SIDECAR = json.loads((Path(__file__).parent.parent / "sidecar.json").read_text())


@kopf.on.startup()
def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    certs = Path(os.environ["WEBHOOK_CERTS"])
    settings.posting.enabled = False
    settings.admission.server = kopf.WebhookServer(
        addr=os.environ["WEBHOOK_HOST"],
        port=int(os.environ["WEBHOOK_PORT"]),
        certfile=certs / "tls.crt",
        pkeyfile=certs / "tls.key",
    )


@kopf.on.mutate("v1", "pods")
async def sidecar(spec: kopf.Spec, patch: kopf.Patch, **_: Any) -> None:
    """Labels a pod and puts a container first."""
    patch.metadata.labels["hooktrim.test/mutated"] = "true"
    patch.spec["containers"] = [SIDECAR, *spec["containers"]]


@kopf.on.mutate("apps", "deployments", subresource="*")
@kopf.on.mutate("apps", "deployments", operations=["DELETE"])
async def witness(patch: kopf.Patch, warnings: list[str], **kwargs: Any) -> None:
    """Labels an object, and tells the client in a warning whether it was shown managedFields."""
    old, new = kwargs["old"], kwargs["new"]
    seen = any("managedFields" in body["metadata"] for body in (old, new) if body)
    warnings.append(f"saw managedFields: {json.dumps(seen)}")
    if new:
        patch.metadata.labels["hooktrim.test/mutated"] = "true"
