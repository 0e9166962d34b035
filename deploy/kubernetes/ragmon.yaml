# Set the image and the settings, then: kubectl apply -f ragmon.yaml. See docs/deployment.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ragmon
data:
  ragmon.toml: |
    # [kafka]
    # bootstrap_servers = "kafka:9092"

    # [http]
    # public_url = "https://ragmon.example.com"

    [schedule]
    timezone = "UTC"
---
apiVersion: v1
kind: Service
metadata:
  name: ragmon
  labels:
    app.kubernetes.io/name: ragmon
spec:
  selector:
    app.kubernetes.io/name: ragmon
  # With one pod there is nowhere else to go, and its metrics say why it is not ready.
  publishNotReadyAddresses: true
  ports:
    - name: http
      port: 8741
      targetPort: http
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ragmon
spec:
  # One process owns the store. A second would read every partition too, and alert twice.
  # cluster.yaml has several.
  replicas: 1
  serviceName: ragmon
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
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start would open the data files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: ragmon
          image: ragmon:0.2.0
          env:
            - name: RAGMON_CONFIG
              value: /etc/ragmon/ragmon.toml
          envFrom:
            # Secrets as settings, such as RAGMON_SLACK__WEBHOOK_URL.
            - secretRef:
                name: ragmon
                optional: true
          ports:
            - name: http
              containerPort: 8741
          # Ten minutes, since the first start after an upgrade may migrate a large store.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 10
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
        - name: settings
          configMap:
            name: ragmon
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
