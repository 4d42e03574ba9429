# One command under Stockade: not root, no capability, and the runtime's default seccomp profile.
# Set the image to one that has Stockade, such as the one that `stockade init devcontainer` describes.
apiVersion: batch/v1
kind: Job
metadata:
  name: stockade
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 3600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false # Commands could read it.
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: job
          image: example.com/your/image:tag
          workingDir: /workspace
          # The job stops at `doctor` on a node whose kernel cannot enforce the policy.
          command:
            - /bin/sh
            - -ec
            - |
              stockade doctor --settings "$POLICY"
              exec stockade run --settings "$POLICY" -- "$@"
            - job
          args: [/bin/sh, -c, "echo done > result && cat result"]
          env:
            - name: HOME
              value: /home/agent
            - name: POLICY
              value: '{"sandbox": {"network": {"allowedDomains": ["example.com:443"]}}}'
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources: # Stockade limits none of these.
            limits: {cpu: "2", memory: 4Gi, ephemeral-storage: 10Gi}
          volumeMounts:
            - {name: workspace, mountPath: /workspace}
            - {name: home, mountPath: /home/agent}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: workspace, emptyDir: {}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
