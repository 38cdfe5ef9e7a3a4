# Advised by hooktrim from 2 samples. Samples are no proof.
version: 1
rules:
  - match:
      paths: ["/mutate"]
      groups: [""]
      kinds: ["Pod"]
      operations: ["CREATE"]
    managedFields: drop
    drop:
      - "/spec"
      - "/status"
  - match:
      paths: ["/mutate"]
      groups: ["example.com"]
      kinds: ["Widget"]
      operations: ["CREATE"]
    managedFields: drop
    drop:
      - "/spec"
  - match:
      paths: ["/mutate"]
    managedFields: drop
