# Pod security rules. bench/pepr/policy.js has the same ones, under the same names.
package pods

# Empty for a pod that is allowed.
denial := concat("; ", sort(violations))

spec := input.object.spec

containers contains container if {
	some list in ["containers", "initContainers", "ephemeralContainers"]
	some container in spec[list]
}

violations contains "host-pid: a pod may not share the host's processes" if spec.hostPID

violations contains "host-ipc: a pod may not share the host's IPC" if spec.hostIPC

violations contains "host-network: a pod may not share the host's network" if spec.hostNetwork

violations contains sprintf("host-path: volume %s is a path on the host", [volume.name]) if {
	some volume in spec.volumes
	volume.hostPath
}

violations contains sprintf("sysctl: %s may not be set", [sysctl.name]) if {
	some sysctl in spec.securityContext.sysctls
	not sysctl.name in {"net.ipv4.ip_local_port_range", "net.ipv4.tcp_syncookies"}
}

violations contains sprintf("privileged: container %s is privileged", [container.name]) if {
	some container in containers
	container.securityContext.privileged
}

violations contains sprintf("escalation: container %s may gain privileges", [container.name]) if {
	some container in containers
	container.securityContext.allowPrivilegeEscalation
}

violations contains sprintf("capabilities: container %s adds a capability", [container.name]) if {
	some container in containers
	some capability in container.securityContext.capabilities.add
	capability != "NET_BIND_SERVICE"
}

violations contains sprintf("root: container %s runs as root", [container.name]) if {
	some container in containers
	setting(container, "runAsUser") == 0
}

violations contains sprintf("seccomp: container %s is unconfined", [container.name]) if {
	some container in containers
	setting(container, "seccompProfile").type == "Unconfined"
}

violations contains sprintf("host-port: container %s takes a port of the host", [container.name]) if {
	some container in containers
	some port in container.ports
	port.hostPort > 0
}

violations contains sprintf("registry: container %s has an image from elsewhere", [container.name]) if {
	some container in containers
	not startswith(container.image, "registry.example.com/")
}

# A container's own setting, or else the pod's.
setting(container, name) := value if {
	value := container.securityContext[name]
} else := spec.securityContext[name]
