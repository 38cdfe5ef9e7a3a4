# Advised by hooktrim from 1 sample. Samples are no proof.
# DANGER: --aggressive hides every field that changed no sample's answer.
# That can switch a policy off: if no sample is privileged, securityContext is hidden, and
# privileged pods are then admitted. Check every rule against the webhook's source.
version: 1
rules:
  - match:
      paths: [/mutate]
      groups: [""]
      kinds: [Pod]
      operations: [CREATE]
    drop:
      - /spec
      - /status
  - match:
      paths: [/mutate]
