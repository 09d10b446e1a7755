apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stopline
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: stopline}
