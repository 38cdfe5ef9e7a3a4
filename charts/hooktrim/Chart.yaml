apiVersion: v2
name: hooktrim
description: An admission webhook proxy that hides managedFields and answers with minimal JSON Patches
type: application
version: 0.3.0
appVersion: 0.3.0
keywords: [admission, webhook, proxy, json-patch]
