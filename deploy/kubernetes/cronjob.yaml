apiVersion: batch/v1
kind: CronJob
metadata:
  name: gridtide
spec:
  schedule: "* * * * *"
  # This only spares refused runs. What admits one controller is the lock on the head node.
  concurrencyPolicy: Forbid
  # Without it, Kubernetes gives up after 100 missed runs.
  startingDeadlineSeconds: 50
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 5
  jobTemplate:
    spec:
      # The next run is the retry, and a pod that is stuck must not hold it up for good.
      backoffLimit: 0
      activeDeadlineSeconds: 600
      template:
        spec:
          serviceAccountName: gridtide
          restartPolicy: Never
          # Lets the tick finish.
          terminationGracePeriodSeconds: 120
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: gridtide
              image: gridtide
              command: [gridtide, run, --once, --log-format, json, --config, /etc/gridtide/config.yaml]
              env:
                # Never fall back on the role of the Kubernetes node.
                - name: AWS_EC2_METADATA_DISABLED
                  value: "true"
              resources:
                requests: { cpu: 100m, memory: 128Mi }
                limits: { memory: 1Gi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - { name: config, mountPath: /etc/gridtide, readOnly: true }
                - { name: ssh, mountPath: /etc/gridtide-ssh, readOnly: true }
                - { name: tmp, mountPath: /tmp }
          volumes:
            - name: config
              configMap:
                name: gridtide
            - name: ssh
              secret:
                secretName: gridtide-ssh
                defaultMode: 0o440
            # For ssh's control socket.
            - name: tmp
              emptyDir: { medium: Memory, sizeLimit: 1Mi }
