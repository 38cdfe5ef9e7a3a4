// Pod security rules. bench/go/opa/pods.rego has the same ones, under the same names.
import { Capability, a } from "pepr";

const SAFE_SYSCTLS = ["net.ipv4.ip_local_port_range", "net.ipv4.tcp_syncookies"];

// Each gives the reasons to deny a pod's spec.
const RULES = {
  "host-pid": spec => (spec.hostPID ? ["a pod may not share the host's processes"] : []),
  "host-ipc": spec => (spec.hostIPC ? ["a pod may not share the host's IPC"] : []),
  "host-network": spec => (spec.hostNetwork ? ["a pod may not share the host's network"] : []),
  "host-path": spec =>
    (spec.volumes ?? []).filter(volume => volume.hostPath).map(({ name }) => `volume ${name} is a path on the host`),
  sysctl: spec =>
    (spec.securityContext?.sysctls ?? [])
      .filter(({ name }) => !SAFE_SYSCTLS.includes(name))
      .map(({ name }) => `${name} may not be set`),
  privileged: containers("is privileged", ({ securityContext }) => securityContext?.privileged),
  escalation: containers("may gain privileges", ({ securityContext }) => securityContext?.allowPrivilegeEscalation),
  capabilities: containers("adds a capability", ({ securityContext }) =>
    securityContext?.capabilities?.add?.some(capability => capability !== "NET_BIND_SERVICE"),
  ),
  root: containers("runs as root", (container, spec) => setting(container, spec, "runAsUser") === 0),
  seccomp: containers(
    "is unconfined",
    (container, spec) => setting(container, spec, "seccompProfile")?.type === "Unconfined",
  ),
  "host-port": containers("takes a port of the host", ({ ports }) => ports?.some(port => port.hostPort > 0)),
  registry: containers("has an image from elsewhere", ({ image }) => !image.startsWith("registry.example.com/")),
};

export const podSecurity = new Capability({ name: "pod-security", description: "Pod security rules" });

for (const [name, rule] of Object.entries(RULES)) {
  podSecurity
    .When(a.Pod)
    .IsCreatedOrUpdated()
    .Validate(request => {
      const reasons = rule(request.Raw.spec).map(reason => `${name}: ${reason}`);
      return reasons.length > 0 ? request.Deny(reasons.join("; ")) : request.Approve();
    });
}

// Only a call to the mutating path runs this.
podSecurity
  .When(a.Pod)
  .IsCreated()
  .Mutate(request => request.SetLabel("hooktrim.test/mutated", "true"));

function containers(reason, isForbidden) {
  return spec =>
    [...spec.containers, ...(spec.initContainers ?? []), ...(spec.ephemeralContainers ?? [])]
      .filter(container => isForbidden(container, spec))
      .map(({ name }) => `container ${name} ${reason}`);
}

// A container's own setting, or else the pod's.
function setting(container, spec, name) {
  return container.securityContext?.[name] ?? spec.securityContext?.[name];
}
