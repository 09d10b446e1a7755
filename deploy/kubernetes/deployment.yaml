apiVersion: apps/v1
kind: Deployment
metadata:
  name: stopline
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: stopline}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stopline}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7867"
    spec:
      # The preStop pause, then `drain`, then 15 s to stop what is left.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: stopline}
      containers:
        - name: gateway
          image: stopline
          env:
            - name: STOPLINE_CONFIG
              value: /etc/stopline/stopline.toml
            # Named one by one so that a pod cannot start without them: it would make a token
            # of its own, and keep its journal in a folder that goes with it.
            - name: STOPLINE_TOKEN
              valueFrom:
                secretKeyRef: {name: stopline, key: STOPLINE_TOKEN}
            - name: STOPLINE_DATABASE
              valueFrom:
                secretKeyRef: {name: stopline, key: STOPLINE_DATABASE}
          envFrom:
            - secretRef: {name: stopline}
          ports:
            - {name: http, containerPort: 7867}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Traffic still arrives for a moment after a pod is told to go.
            preStop:
              # Not a command, whose environment would show the secrets to agents.
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/stopline, readOnly: true}
            - {name: home, mountPath: /var/lib/stopline}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: stopline}
        - name: home
          emptyDir: {}
        - name: tmp
          emptyDir: {}
