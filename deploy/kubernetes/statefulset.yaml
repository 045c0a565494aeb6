apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: trestle
spec:
  # Never more than one: every replica would sign with the same keys.
  replicas: 1
  serviceName: trestle
  # With OrderedReady, a pod that a bad endpoint keeps unready would block the rollout that fixes it.
  podManagementPolicy: Parallel
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        # It owns the data volume, and lets the worker read Secrets of mode 0440.
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: trestle
          # No image is published: build deploy/Dockerfile, and name the result under `images` in your overlay.
          image: trestle
          args: [run]
          env:
            # The directory of trestle.toml, for `kubectl exec` too. Its data_dir is /data.
            - name: TRESTLE_DATA_DIR
              value: /etc/trestle
          ports:
            - {name: p2p, containerPort: 1479}
            - {name: rpc, containerPort: 8645}
            - {name: ops, containerPort: 9645}
          # 30 minutes, since the first start after an upgrade may migrate the store.
          startupProbe:
            httpGet: {path: /healthz, port: ops}
            periodSeconds: 5
            failureThreshold: 360
          livenessProbe:
            httpGet: {path: /livez, port: ops}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            # Opening an encrypted key takes 256 MiB for a moment.
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # No subPath: it would keep a changed Secret from reaching the pod.
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/trestle, readOnly: true}
            - {name: keys, mountPath: /secrets/keys, readOnly: true}
            - {name: endpoints, mountPath: /secrets/endpoints, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: trestle-config
        # The worker refuses a key of the default mode, 0644. 288 is 0440.
        - name: keys
          secret: {secretName: trestle-keys, defaultMode: 288}
        - name: endpoints
          secret: {secretName: trestle-endpoints, defaultMode: 288}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
