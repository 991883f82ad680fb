# A base: docs/kubernetes.md shows an overlay with your image, role, configuration and ssh key.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: gridtide
    includeTemplates: true
resources:
  - serviceaccount.yaml
  - cronjob.yaml
configMapGenerator:
  - name: gridtide
    files:
      - config.yaml
