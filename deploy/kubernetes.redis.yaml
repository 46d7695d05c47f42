# Redis for stored responses, so that they outlive a restart and replicas share them. Make its Secret first:
#
#   password=$(openssl rand -hex 24)
#   kubectl create secret generic toolcall-proxy-store --from-literal=password="$password" \
#       --from-literal=url="redis://:$password@toolcall-proxy-store:6379"
#   kubectl apply -f kubernetes.redis.yaml && kubectl rollout restart deployment/ollama
apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolcall-proxy-store
spec:
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: toolcall-proxy-store}
  template:
    metadata:
      labels: {app: toolcall-proxy-store}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
        - name: redis
          image: docker.io/library/redis:7
          args: [--requirepass, $(PASSWORD), --appendonly, "yes", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: toolcall-proxy-store, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          resources:
            requests: {cpu: 50m, memory: 320Mi}
            limits: {memory: 640Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: responses, mountPath: /data}
      volumes:
        - name: responses
          persistentVolumeClaim: {claimName: toolcall-proxy-store}
---
# It holds conversations, unencrypted.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: toolcall-proxy-store
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: toolcall-proxy-store
spec:
  selector: {app: toolcall-proxy-store}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
