apiVersion: v2
name: maculink
description: Retinal OCT analysis beside the PACS. For research use, not a medical device.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
