apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Queue, plural: queues}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      # Name your own Service here, and add the caBundle of its certificate.
      clientConfig:
        service: {name: queue-operator, namespace: queues, path: /convert}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                replicas: {type: integer}
                storage:
                  type: object
                  properties:
                    class: {type: string}
                    gibibytes: {type: integer}
    - name: v1alpha1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                replicas: {type: integer}
                storageClass: {type: string}
                storageGibibytes: {type: integer}
