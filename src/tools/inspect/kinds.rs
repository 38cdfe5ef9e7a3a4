//! What kubectl learns from a cluster about built-in kinds, for use without one.

use crate::tools::files::Value;

/// Whether etcd holds the object as protobuf. Custom resources and their definitions are JSON there.
pub fn is_stored_as_protobuf(object: &Value) -> bool {
    let group = object.group();
    !group.contains('.')
        || group.strip_suffix(".k8s.io").is_some_and(|name| PROTOBUF_GROUPS.contains(&name))
}

/// Whether the object has no namespace. For a custom resource, a kind that starts with `Cluster` is the only hint.
pub fn is_cluster_scoped(object: &Value) -> bool {
    let kind = object["kind"].text();
    if CLUSTER_SCOPED_GROUPS.contains(&object.group()) {
        true
    } else if is_stored_as_protobuf(object) {
        CLUSTER_SCOPED_KINDS.contains(&kind)
    } else {
        kind.starts_with("Cluster")
            && kind != "Cluster"
            && object["metadata"].get("namespace").is_none()
    }
}

const PROTOBUF_GROUPS: &[&str] = &[
    "admissionregistration",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

const CLUSTER_SCOPED_GROUPS: &[&str] = &[
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "node.k8s.io",
];

const CLUSTER_SCOPED_KINDS: &[&str] = &[
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterRoleBinding",
    "ClusterTrustBundle",
    "ComponentStatus",
    "DeviceClass",
    "IPAddress",
    "IngressClass",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "ResourceSlice",
    "ServiceCIDR",
    "StorageClass",
    "VolumeAttachment",
    "VolumeAttributesClass",
];
