# false renders no Deployment or Service, for charts that embed the "hooktrim.sidecar" template.
standalone: true

# The image is a program of yours that calls Webhook::from_env. It gets its settings as HOOKTRIM_*
# variables, and has no upstream: of `upstream`, only `resend` applies. Its log is its own affair.
library: false
# For a program that calls the API. With no name, the pod gets no token.
serviceAccountName: ""

nameOverride: ""
fullnameOverride: ""

image:
  # No image is published: build one from the Dockerfile and push it where your nodes can pull.
  repository: hooktrim
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:..., used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

upstream:
  # The webhook's scheme, host and port, such as https://injector.platform.svc:443. Required,
  # except for an embedded sidecar, which by default calls its pod's own address.
  url: ""
  # The URL is a function, which is sent an object and answers with the mutated one.
  function: false
  # What the function is sent: the object, or the review's request with object and oldObject.
  functionInput: object
  # The name in the webhook's certificate, if it is not the URL's host.
  serverName: ""
  # The CAs that sign the webhook's certificate: a Secret or a ConfigMap in the release's
  # namespace, or PEM text. With none of them, the cluster's own CA is trusted.
  ca:
    secret: ""
    configMap: ""
    key: ca.crt
    pem: ""
  # Allow plain HTTP, and TLS with no check of the certificate.
  insecure: false
  # A kubernetes.io/tls Secret with a client certificate to present to the webhook.
  clientCertSecret: ""
  # false never sends a request twice, for a webhook with side effects.
  resend: true

trim:
  # auto, owners, drop or keep. The default in front of a webhook is auto, which hides managedFields
  # only where the webhook has been seen to patch. owners also speeds up a policy engine, and is
  # right only if no policy reads fieldsV1. A function and a program's mutators default to drop.
  managedFields: ""
  # JSON Pointers for --drop, --keep and --protect.
  drop: []
  keep: []
  protect: []
  # Instead of the three above, the content of a rules file:
  # as values, or as text with --set-file trim.config=rules.yaml.
  # managedFields above holds wherever it does not say. Bad rules fail the install or upgrade.
  config: {}

# Change nothing, and report in the metrics what would be saved.
observe: false
# The fraction of reviews to repeat untrimmed, to find answers that differ.
verifySample: 0
# JSON Pointers to places in the object where the webhook's answer varies by itself.
verifyIgnore: []
# false only reports a confirmed difference, and goes on hiding.
verifySuspend: true
# Answer identical reviews from memory for this long, such as 10s; a minute at most.
# It is for a webhook that declares sideEffects: None. Without webhook.enabled the chart cannot see
# that, so look in the webhook's own configuration. With `observe` it only counts what would be reused.
reuse: ""
# Reuse answers although webhook.sideEffects is not None. docs/reuse.md says what is lost.
allowSideEffects: false
# The most calls that each pod has at the webhook at once: auto, a number, or "off". The rest wait their turn.
maxConcurrency: auto
# Keep resources.limits.memory 128 MiB above this.
memoryBudget: 128MiB
# How long a stopping pod keeps serving, while it is taken out of the Service.
drainDelaySeconds: 5
logFormat: json
# More flags for `hooktrim serve`.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# The serving certificate. With neither source, the chart generates one and keeps it over upgrades.
tls:
  # To keep the generated certificate, the chart has to read it from the cluster, so it fails under
  # Argo CD and `helm template`. true makes a new one instead, for a render that is applied only once.
  allowOffline: false
  # A kubernetes.io/tls Secret of yours, valid for FULLNAME.NAMESPACE.svc.
  existingSecret: ""
  # The CA of that Secret or of your cert-manager issuer, in PEM, for the webhook configuration.
  # Defaults to the Secret's ca.crt. It is refused with a generated certificate.
  caBundle: ""
  certManager:
    enabled: false
    # Defaults to a CA of the release's own.
    issuerRef: {}
    # For an issuer that requires one, as a Vault PKI role does by default. At most 64 characters.
    commonName: ""
    # The Certificate's privateKey: ECDSA of size 256, 384 or 521, RSA of 2048, 3072, 4096 or 8192, or Ed25519.
    privateKey:
      algorithm: ECDSA

ports:
  https: 7443
  admin: 7080

service:
  port: 443
  annotations: {}

# A webhook configuration that calls this release. It never selects the release's namespace, nor the
# namespace of an upstream Service: pods there must be able to start while the webhook is down.
webhook:
  enabled: false
  # Mutating or Validating. Required when enabled.
  type: ""
  # Defaults to FULLNAME.NAMESPACE.svc.
  name: ""
  # For the configuration. On AKS, admissions.enforcer/disabled: "true" stops AKS from rewriting
  # its namespaceSelector, which would conflict with each upgrade.
  annotations: {}
  # The path at which the webhook listens.
  path: /
  # Required when enabled.
  rules: []
  failurePolicy: Fail
  timeoutSeconds: 10
  sideEffects: None
  matchPolicy: Equivalent
  reinvocationPolicy: Never
  admissionReviewVersions: [v1]
  excludeNamespaces: [kube-system]
  namespaceSelector: {}
  objectSelector: {}
  matchConditions: []

replicas: 2

# An upgrade that turns this on keeps the running replicas. Argo CD and `helm template` cannot read
# that number, and leave it out: docs/deploy.md has the step to take first.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  targetCPUUtilizationPercentage: 70

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

topologySpread:
  enabled: true
  topologyKeys: [kubernetes.io/hostname, topology.kubernetes.io/zone]
  whenUnsatisfiable: ScheduleAnyway

networkPolicy:
  enabled: false
  # Peers that may call the proxy. Empty allows all: no selector names the API server.
  from: []
  # Peers that may reach /metrics. Empty allows all.
  adminFrom: []
  # Egress rules. Empty leaves egress alone; otherwise allow DNS and the webhook.
  egress: []

podMonitor:
  enabled: false
  interval: 30s
  labels: {}

# No CPU limit: throttling would stall the writes that are waiting for an answer.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 256Mi

# The image runs as user 65532. None is named here, so that OpenShift can assign its own.
securityContext:
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  readOnlyRootFilesystem: true
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
podSecurityContext: {}

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
