# Not part of the base. It restores a backup from stdin while the StatefulSet is scaled to 0: see docs/deployment.md.
apiVersion: v1
kind: Pod
metadata:
  name: trestle-restore
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: restore
      image: trestle
      args: [restore, --data-dir, /data, --move-aside, "-"]
      stdin: true
      stdinOnce: true
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim:
        claimName: data-trestle-0
