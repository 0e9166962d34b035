# Three replicas on Postgres and a Delta table. Use it instead of ragmon.yaml: set the image and the
# settings, make the secret, then: kubectl apply -f cluster.yaml. See docs/deployment.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ragmon
data:
  ragmon.toml: |
    [store]
    lake_url = "s3://BUCKET/ragmon"

    # [kafka]
    # bootstrap_servers = "kafka:9092"

    # [http]
    # public_url = "https://ragmon.example.com"

    [schedule]
    timezone = "UTC"
---
# For senders and people. Any replica that is ready serves any of them.
apiVersion: v1
kind: Service
metadata:
  name: ragmon
  labels:
    app.kubernetes.io/name: ragmon
spec:
  selector:
    app.kubernetes.io/name: ragmon
  ports:
    - { name: http, port: 8741, targetPort: http }
---
# For Prometheus, which must scrape every pod. The metrics of one that is not ready say why.
apiVersion: v1
kind: Service
metadata:
  name: ragmon-pods
  labels:
    app.kubernetes.io/name: ragmon
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: ragmon
  ports:
    - { name: metrics, port: 8741, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ragmon
spec:
  maxUnavailable: 1
  # While Postgres is down none is ready, which must not hold up the drain of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: ragmon
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ragmon
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      app.kubernetes.io/name: ragmon
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ragmon
    spec:
      automountServiceAccountToken: false
      # The service's variables would start with RAGMON_, as settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: ragmon
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: ragmon
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: ragmon
          image: ragmon:0.2.0
          env:
            - name: RAGMON_CONFIG
              value: /etc/ragmon/ragmon.toml
            - name: RAGMON_STORE__POSTGRES_URL
              valueFrom:
                secretKeyRef: { name: ragmon, key: RAGMON_STORE__POSTGRES_URL }
          envFrom:
            # The lake's credentials, and secrets as settings, such as RAGMON_SLACK__WEBHOOK_URL.
            - secretRef:
                name: ragmon
          ports:
            - name: http
              containerPort: 8741
          # A replica answers this while it waits for its store, however long that takes.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 3
            timeoutSeconds: 3
          lifecycle:
            # Senders are still routed here for a moment after the pod is told to stop.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: { cpu: 250m, memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: data, mountPath: /var/lib/ragmon }
            - { name: settings, mountPath: /etc/ragmon, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        # Only for queries that outgrow memory.
        - name: data
          emptyDir: {}
        - name: settings
          configMap:
            name: ragmon
        - name: tmp
          emptyDir: {}
