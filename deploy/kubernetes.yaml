# The proxy as Ollama's sidecar. Ollama listens on loopback, so the Service reaches only the proxy.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ollama
spec:
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: ollama}
  template:
    metadata:
      labels: {app: ollama}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: ollama
          image: docker.io/ollama/ollama:0.24.0
          env:
            - {name: OLLAMA_HOST, value: "127.0.0.1:11434"}
            - {name: OLLAMA_CONTEXT_LENGTH, value: "32768"}
          resources:
            requests: {cpu: "2", memory: 12Gi}
            limits: {memory: 16Gi}
          # Both containers get SIGTERM at once, and Ollama then drops the streams that the proxy is draining.
          lifecycle:
            preStop:
              exec: {command: [sleep, "25"]}
          volumeMounts:
            - {name: models, mountPath: /root/.ollama}
        - name: proxy
          # Build deploy/Dockerfile, push it to your registry, and name it here.
          image: toolcall-proxy:0.1.0
          env:
            - {name: TOOLCALL_PROXY_LOG_FORMAT, value: json}
            # kubernetes.redis.yaml says how to make this Secret. Without it, responses are stored in memory.
            - name: TOOLCALL_PROXY_STORE_URL
              valueFrom:
                secretKeyRef: {name: toolcall-proxy-store, key: url, optional: true}
          ports:
            - {name: http, containerPort: 11435}
          livenessProbe:
            httpGet: {path: /_proxy/health, port: http}
          readinessProbe:
            httpGet: {path: /_proxy/ready, port: http}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: ollama-models}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ollama-models
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 30Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: ollama
spec:
  selector: {app: ollama}
  ports:
    - {name: http, port: 11434, targetPort: http}
