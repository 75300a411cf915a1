# Made from the Helm chart by packaging/helm/make-manifests.sh.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: corecatch
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: corecatch
  # No surge: the old pod unregisters as it ends, which would undo the new one's work.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: corecatch
    spec:
      # It never calls the API server: names come from the kubelet's folders.
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: "system-node-critical"
      # To enter the node's mount namespace, from which alone the kernel takes a socket's pattern, and to read
      # the crashed processes when the socket is in use.
      hostPID: true
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: corecatch
          image: localhost/corecatch:1.0.0
          command: [/usr/libexec/corecatch-node]
          env:
            # Where the handler goes on the node. The volume "handler" and its mount have the same path.
            - {name: CORECATCH_NODE_FOLDER, value: "/opt/corecatch"}
          securityContext:
            # Every other container has /proc/sys read-only, and core_pattern is in it.
            privileged: true
          resources:
            limits:
              memory: 4Gi
            requests:
              cpu: 10m
              memory: 32Mi
          volumeMounts:
            - {name: handler, mountPath: "/opt/corecatch"}
            - {name: store, mountPath: "/var/lib/corecatch"}
            - {name: state, mountPath: /run/corecatch}
            - {name: sysctl, mountPath: /run/sysctl.d}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
            - {name: config, mountPath: /etc/corecatch-node, readOnly: true}
            - {name: rclone, mountPath: /etc/corecatch-rclone, readOnly: true}
      volumes:
        # The kernel runs the handler from the node's filesystem.
        - name: handler
          hostPath: {path: "/opt/corecatch", type: DirectoryOrCreate}
        # The handler writes it on the node, and the daemon works on it here.
        - name: store
          hostPath: {path: "/var/lib/corecatch", type: DirectoryOrCreate}
        # The earlier pattern, which must outlive a pod that is killed; and the socket.
        - name: state
          hostPath: {path: /run/corecatch, type: DirectoryOrCreate}
        # So that "sysctl --system" on the node keeps the pattern.
        - name: sysctl
          hostPath: {path: /run/sysctl.d, type: DirectoryOrCreate}
        # These two give a crash its pod, namespace and container, and the end of that container's stderr.
        - name: pod-logs
          hostPath: {path: /var/log/pods, type: DirectoryOrCreate}
        - name: container-logs
          hostPath: {path: /var/log/containers, type: DirectoryOrCreate}
        - name: config
          configMap: {name: corecatch}
        - name: rclone
          secret: {secretName: "corecatch-rclone", optional: true, defaultMode: 0400}
