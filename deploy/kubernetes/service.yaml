apiVersion: v1
kind: Service
metadata:
  name: stopline
spec:
  selector: {app.kubernetes.io/name: stopline}
  ports:
    - {name: http, port: 7867, targetPort: http}
