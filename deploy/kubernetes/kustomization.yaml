# Needs your image below, a PostgreSQL, and a Secret named stopline. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml

images:
  - name: stopline
    newName: registry.example.com/stopline
    newTag: 0.2.0

# Its name carries a hash of the file, so a change rolls the pods.
configMapGenerator:
  - name: stopline
    files: [stopline.toml]
