apiVersion: v1
kind: Service
metadata:
  name: trestle
spec:
  clusterIP: None
  # One failing chain makes the worker unready. It still signs for the others, and its metrics say why.
  publishNotReadyAddresses: true
  ports:
    - {name: p2p, port: 1479, targetPort: p2p}
    - {name: rpc, port: 8645, targetPort: rpc}
    - {name: ops, port: 9645, targetPort: ops}
