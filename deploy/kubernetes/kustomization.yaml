# A base for one validator. See docs/deployment.md for the overlay and the two Secrets that it needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

labels:
  - pairs:
      app.kubernetes.io/name: trestle
    includeSelectors: true

resources:
  - statefulset.yaml
  - service.yaml
  - networkpolicy.yaml

# The name gets a hash of the content, so a change of trestle.toml restarts the pod.
configMapGenerator:
  - name: trestle-config
    files:
      - trestle.toml
